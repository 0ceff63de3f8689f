"""Calls a model's server."""
