"""`sql.query`: reading and writing other people's databases."""

from ...feature import Feature


class SqlFeature(Feature):
    bodies = ("bodies",)


feature = SqlFeature()
