"""One network for each column: its layers, its training, and sampling from it."""
