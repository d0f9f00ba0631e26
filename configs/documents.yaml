# Dense scans with fine print: detect in more detail, and never squeeze a line to fit a gear.
detector:
  megapixels: 3.0
  gears:
    squeeze: 0
recognizer:
  gears:
    squeeze: 0
