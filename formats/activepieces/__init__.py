"""Activepieces flows: their tree, its operations, and its compilation to a definition."""
