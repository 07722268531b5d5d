"""Pipeline files, to and from a definition; and the folders that hold them."""

SUFFIXES = (".yaml", ".yml", ".json")
CASES_SUFFIXES = (".test.yaml", ".test.yml")
