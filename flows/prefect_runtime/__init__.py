"""Runs the loop as a Prefect flow, and shows it in Prefect's UI."""
