"""Runs: one agent or command under a detached runner, and what may hold them all back."""
