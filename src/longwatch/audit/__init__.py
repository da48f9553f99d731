"""The operator's audit: the checks and the tidying that a careful person would do."""
