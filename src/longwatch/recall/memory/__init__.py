"""A project's living memory: Markdown in its own folder, with a source for each fact."""
