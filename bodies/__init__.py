"""The core's bodies."""
