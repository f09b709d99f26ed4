"""Thin flows over the library. They pass paths, never readings."""
