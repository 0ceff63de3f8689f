"""Which runs a certificate rests on, and what it may claim."""
