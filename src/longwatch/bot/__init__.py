"""The Telegram bot: commands, chat, and buttons for the orchestrator's dialogs."""
