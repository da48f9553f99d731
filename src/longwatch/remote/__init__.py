"""Adapters for what lies beyond this process: the broker and Telegram."""
