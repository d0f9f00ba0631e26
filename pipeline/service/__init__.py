"""The ingestion service: uploads, watched folders and cameras on one pipeline and one store."""
