"""What starts runs with nobody present: events, schedules and webhooks."""
