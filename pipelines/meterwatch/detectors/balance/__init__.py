"""The feeder balance: which meters' readings a feeder's loss follows."""
