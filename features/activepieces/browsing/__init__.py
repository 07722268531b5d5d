"""Pieces outside any run: finding one, reading what it declares, and asking it for the options of a prop."""
