"""GitHub's deliveries and polling, as domain events."""
