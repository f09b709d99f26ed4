"""What the commands do, put together from the other parts: score, decide, check drift."""
