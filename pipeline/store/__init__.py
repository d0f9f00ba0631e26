"""Jobs and records in one SQLite file."""

SUFFIXES = (".db", ".sqlite", ".sqlite3")
DATABASE = "streamocr.db"  # its name in the service's data folder
