"""The append-only journal, which everything else is derived from."""
