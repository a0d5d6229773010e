"""From wherever and however a table is kept, to batches of its cells as they were saved."""
