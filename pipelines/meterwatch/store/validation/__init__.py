"""What is wrong with a batch of data, and whether that is enough to refuse it."""
