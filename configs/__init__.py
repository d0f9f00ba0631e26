"""The presets, installed as `streamocr.configs` so that they travel in the wheel."""
