"""Reading on a Ray cluster. These two names can be imported without Ray."""

from pipeline.cluster.batches import ReadBatch
from pipeline.cluster.connection import connected

__all__ = ["ReadBatch", "connected"]
