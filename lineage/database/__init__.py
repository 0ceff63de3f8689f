"""The DuckDB file, built from the journals."""
