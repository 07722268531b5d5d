"""Pipeline files, to and from a definition."""
