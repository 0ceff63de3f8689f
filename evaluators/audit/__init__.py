"""The probes of an audit that need no model: of the data, and of what the scorer accepts."""
