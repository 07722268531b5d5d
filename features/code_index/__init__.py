"""The index of the symbols that a repository defines."""

from ...feature import Feature


class CodeIndexFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)


feature = CodeIndexFeature()
