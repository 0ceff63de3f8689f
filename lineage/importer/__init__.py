"""Turns other tools' logs into campaigns."""
