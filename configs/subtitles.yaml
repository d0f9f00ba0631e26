# For burnt-in subtitles. Keeps stationary, horizontal lines centred near the bottom or top of the
# frame, and leaves out watermarks and scene text. With a `roi`, lines may be anywhere inside it.
video:
  subtitles_only: true
