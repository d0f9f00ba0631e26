"""The pyACL calls: argument checks and return shapes, one family a module."""
