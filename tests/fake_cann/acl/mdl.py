"""`acl.mdl`: models, their descriptions, datasets and execution."""

from ._calls import datasets, descriptions, entry, execution, gears, loading

globals().update(entry.calls_in(loading, descriptions, datasets, gears, execution))
