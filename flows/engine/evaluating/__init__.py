"""Runs evaluations in slots."""
