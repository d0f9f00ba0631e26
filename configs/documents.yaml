# Dense scans with fine print: detect in more detail, and read every line at its full size.
detector:
  megapixels: 3.0
  gears:
    squeeze: 0
recognizer:
  gears:
    glance: false
    squeeze: 0
