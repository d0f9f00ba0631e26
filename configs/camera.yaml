# A fixed camera: burnt-in clocks and labels, signs and passing lettering. Only sure readings.
video:
  min_score: 0.9
