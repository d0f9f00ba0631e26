"""`acl.op`: single operators."""

from ._calls import attributes, entry, operators

globals().update(entry.calls_in(attributes, operators))
