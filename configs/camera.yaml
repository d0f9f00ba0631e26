# For a fixed camera: burnt-in clocks and labels, signs and passing lettering.
# Lines recognised with a confidence below 0.9 are left out.
video:
  min_score: 0.9
