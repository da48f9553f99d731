"""Scheduled jobs: Markdown files that name a command or a one-shot agent, and when it runs."""
