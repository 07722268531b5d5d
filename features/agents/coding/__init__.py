"""Coding agents: their presets, the protocol that they speak, and the gateway to their models."""
