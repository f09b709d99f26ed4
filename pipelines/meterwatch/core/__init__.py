"""Plumbing that knows nothing of meters: files, clocks, processes, progress and arrays."""
