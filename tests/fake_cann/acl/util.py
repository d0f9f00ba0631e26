"""`acl.util`: pointers to and from Python objects, and threads."""

from ._calls import entry, utilities

globals().update(entry.calls_in(utilities))
