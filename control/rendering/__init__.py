"""The templates that a start needs, rendered outside any transaction and within a time limit."""
