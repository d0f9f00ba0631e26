"""Reading on a Ray cluster. These two names can be imported without Ray."""

from streamocr.pipeline.cluster.batches import ReadBatch
from streamocr.pipeline.cluster.connection import connected

__all__ = ["ReadBatch", "connected"]
