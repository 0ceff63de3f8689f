"""The built-in search policies. Each file here is one, under its own name."""
