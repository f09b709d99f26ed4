"""The detector of Huang et al.: falling use, rising line loss and meter alarms together."""
