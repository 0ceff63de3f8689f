"""The `command` specialist, and the ready-made coding agents."""
