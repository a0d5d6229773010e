"""A manifest for people and catalogues to read. Made from it alone, these can hold no real row."""
