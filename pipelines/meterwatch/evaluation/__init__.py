"""Measuring a model as it would be served: the review and its gate."""
