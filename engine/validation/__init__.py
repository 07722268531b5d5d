"""Every fault of a definition, each with its place and its remedy."""
