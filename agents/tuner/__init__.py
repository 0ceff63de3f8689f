"""The `tuner` specialist."""
