"""Dispatching agents: the port, its back ends and their tools."""
