"""What trials produced, and how long it is kept."""
