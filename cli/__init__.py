"""The commands, live progress and the report page."""
