"""The HTTP front end: parse, authorise, call `control`."""
