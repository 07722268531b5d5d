"""The pure core: definitions, validation, templates, bodies and the scheduler. No I/O and no clock."""
