# Lectures and screen recordings: small text, and nothing that only flashes by in a transition.
video:
  megapixels: 1.0
  min_duration: 0.5
