"""Find a table's relations and transforms in its rows, and choose how a graph keeps them."""
