"""The `llm` specialist."""
