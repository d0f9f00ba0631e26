# For lectures and screen recordings. Detects smaller text, and ignores text that is only
# visible during a transition.
video:
  megapixels: 1.0
  min_duration: 0.5
