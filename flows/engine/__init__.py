"""The campaign loop and its steps. Start at loop.py."""
