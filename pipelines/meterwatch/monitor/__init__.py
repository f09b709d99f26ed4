"""Whether recent readings still look like those the champion learned from."""
