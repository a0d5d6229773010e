"""Schedules and example configs."""
