"""Runs a command in a Docker container."""
