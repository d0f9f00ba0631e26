# For burnt-in subtitles. Keeps the lines that behave like cues, and leaves out watermarks and scene
# text. With a `roi`, cues may be of any size and anywhere inside it.
video:
  subtitles_only: true
