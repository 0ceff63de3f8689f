"""Models that advise the search and never score it."""
