"""Relations that hold in nearly every real row: finding them, and choosing how to keep them."""
