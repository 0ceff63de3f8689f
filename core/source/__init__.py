"""Reads a recipe's source files without running them."""
