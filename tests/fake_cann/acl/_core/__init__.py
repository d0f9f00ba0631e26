"""The emulated hardware and runtime state, beneath the pyACL calls."""
