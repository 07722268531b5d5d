"""A flow's tree, its operations, and its compilation to a definition."""
