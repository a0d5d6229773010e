"""From files and databases to Arrow tables, with no cell interpreted."""
