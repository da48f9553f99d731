"""Adapters for this machine: processes, files, locks, git and tmux."""
