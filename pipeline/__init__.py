"""How work moves through the stages, and every way in and out."""
