# Burnt-in subtitles: still, level, centred lines near the bottom or top of the picture.
# Watermarks and scene text are left out. With a `roi`, lines may stand anywhere inside it.
video:
  subtitles_only: true
