"""Jobs and records in one SQLite file."""
