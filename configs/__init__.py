"""The presets, installed as `streamocr_presets` so that they travel in the wheel."""
