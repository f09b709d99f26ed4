"""The detector for readings of an hour or finer: its windows, features, models and reasons."""
