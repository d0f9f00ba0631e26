"""Finding models and preparing their graphs."""
