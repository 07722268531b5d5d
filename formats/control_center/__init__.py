"""Control Center's pipeline files, to and from a definition."""
