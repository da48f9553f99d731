"""The board, a table per noun on SQLite or PostgreSQL; its archives; and the index files."""
