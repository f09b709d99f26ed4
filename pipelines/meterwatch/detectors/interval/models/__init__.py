"""The interval detector's models: ours, `onset`, and those of the papers."""
