"""The gates that a file must pass before it ships, and the report on them."""
