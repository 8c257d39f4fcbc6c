"""Calls, from markers."""
