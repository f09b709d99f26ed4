"""The algebra of `Readings`: ordering, intervals, merging, summing channels and packing."""
