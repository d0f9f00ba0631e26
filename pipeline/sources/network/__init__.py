"""Video from URLs."""
