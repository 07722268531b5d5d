"""Pipeline files, to and from a definition."""

SUFFIXES = (".yaml", ".yml", ".json")
