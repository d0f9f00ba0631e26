"""A page's reading order and blocks, from the boxes of its lines, their text and its rules."""
