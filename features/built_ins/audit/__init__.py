"""Checking a repository's dependencies against the OSV database."""
