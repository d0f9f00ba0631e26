"""PDF pages, as pictures or as their own text."""
