"""Finds out which of the recipe's files a stage uses."""
