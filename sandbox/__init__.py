"""Runs one command under limits."""
