"""Follows a task that changes between two runs."""
