"""Keep people's own values out of a model."""
