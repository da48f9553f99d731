"""The whole installation as a person sees it: status, what needs them, and the report."""
