"""Every trial's code, in a git repository."""
