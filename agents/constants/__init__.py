"""Finds and changes the constants of a recipe."""
