"""The symbol index of a repository."""
