"""Our own agent: a model with tools."""
