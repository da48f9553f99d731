"""Adapters for what lies beyond this process: the broker, Telegram, webhooks and peers."""
