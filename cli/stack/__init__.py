"""The embedded stack: Temporal, a worker and the API, for one home."""
