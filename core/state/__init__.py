"""A campaign's state, folded from its journal, and what is read from it."""
