"""`check`: tries a task as a night would."""
