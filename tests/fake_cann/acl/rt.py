"""`acl.rt`: devices, contexts, streams, events, callbacks and memory."""

from ._calls import callbacks, devices, entry, events, memory, streams

globals().update(entry.calls_in(devices, streams, events, callbacks, memory))
