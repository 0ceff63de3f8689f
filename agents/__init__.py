"""Specialists, their briefs and their edits."""
