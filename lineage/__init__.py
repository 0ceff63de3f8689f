"""The journal, the DuckDB file, the git history and the artifacts."""
