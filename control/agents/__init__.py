"""Use cases for agents, spaces, tickets, plans and cost."""
