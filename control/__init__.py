"""Use cases: publish, start, decide, cancel, retry, dispatch an event."""
