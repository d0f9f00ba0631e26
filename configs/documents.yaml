# For dense scans with fine print. Detects at a higher resolution, allows no quick first reading
# (glance), and never shrinks an image or line to fit a smaller model input (squeeze).
detector:
  megapixels: 3.0
  gears:
    squeeze: 0
recognizer:
  gears:
    glance: false
    squeeze: 0
