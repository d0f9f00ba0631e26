"""The model converter behind bin/atc."""
