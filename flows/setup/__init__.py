"""Opens a campaign for one run."""
