"""Models for the history detector."""
