"""What a run reports as it goes: its curves and its log."""
