"""Searchable PDF: the originals, with invisible text over them."""
