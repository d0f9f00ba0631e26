"""Runs the six stages on a device: plans, scopes, lanes, threads and statistics."""
