"""Users' tables: fetching, reading, typing and splitting them."""
