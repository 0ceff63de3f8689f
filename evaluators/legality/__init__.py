"""Reads an edit before any compute is spent on it."""
