"""The detector for daily and monthly totals: its features, examples, models and reasons."""
