"""The scheduler: an event goes in, commands come out. Start at `machine`."""
