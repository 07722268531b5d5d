"""Drafts, versions, publishing and dry runs."""
