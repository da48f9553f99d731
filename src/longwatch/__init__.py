"""Longwatch keeps a Claude Code agent working for weeks with nobody watching."""
