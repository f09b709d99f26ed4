"""The endpoint, and the screen that stands before it at the edge."""
