"""Legality checks, stages, scoring and failure labels."""
