"""Gears and tensor descriptions."""
