"""All that knows Claude Code: its flags, files, screens and streams."""
