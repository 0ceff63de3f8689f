"""What stands behind a specialist's workbench: its trials, its checkout and its experiments."""
