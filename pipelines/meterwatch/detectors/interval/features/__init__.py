"""Numbers that describe a window of readings. Nothing here is learned."""
