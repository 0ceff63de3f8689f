"""The task file and a run's options."""
