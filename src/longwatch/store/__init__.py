"""The board: a table per noun, on SQLite or PostgreSQL."""
