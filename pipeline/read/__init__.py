"""From inputs to records: streams, single pictures and resuming."""
