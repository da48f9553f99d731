"""Settings, and where Longwatch keeps its files."""
