"""What notebooks and the commands call."""
