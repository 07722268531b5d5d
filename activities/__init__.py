"""The activity that runs a body, and the bodies themselves."""
