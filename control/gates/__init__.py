"""Showing and deciding gates."""
