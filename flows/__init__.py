"""The Prefect entry points."""
