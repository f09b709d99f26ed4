"""A model with features of its own, an attack and a reader. See docs/plugins.md."""
