"""Finer views of a number than its bins give: beside its parents, on the calendar, or on a map."""
