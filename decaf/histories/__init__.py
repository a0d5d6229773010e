"""People with histories: several rows each, in order, and rows of other tables under those."""
