"""The OCR maths: boxes, crops, CTC and reading order."""
