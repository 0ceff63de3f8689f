"""Makes the runs of a certificate, and records it."""
