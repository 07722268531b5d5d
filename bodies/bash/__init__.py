"""`pipeline.bashScript`, and how its placeholders stay data."""
