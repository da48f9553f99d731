"""Folders of Markdown notes, indexed. The notes are only ever read."""
