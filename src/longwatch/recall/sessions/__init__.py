"""Claude Code's transcripts, indexed."""
