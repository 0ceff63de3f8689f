"""The campaign loop, and the Prefect flows and tasks that run it."""
