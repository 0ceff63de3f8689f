"""The vocabulary of trialforge, and its decisions as pure functions."""
