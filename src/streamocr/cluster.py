"""OCR as a step of a Ray Data pipeline. These two names can be imported without Ray."""

from streamocr.pipeline.cluster import ReadBatch, connected

__all__ = ["ReadBatch", "connected"]
