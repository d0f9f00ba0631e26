"""The settings: their schema, their layers, and the options of one source."""
