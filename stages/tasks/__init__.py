"""What a scope can do other than OCR."""
