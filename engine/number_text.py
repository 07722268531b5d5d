"""How a number is written in text. A module of its own, so that reading a file imports nothing heavy."""

from decimal import Decimal


def number_text(number: float) -> str:
    """A person writes 0.0000001, and takes to an exponent only where the zeros are too many to count."""
    if isinstance(number, float) and 1e-21 <= abs(number) < 1e21:
        return format(Decimal(repr(number)), "f")
    return repr(number).replace("e+", "e")
