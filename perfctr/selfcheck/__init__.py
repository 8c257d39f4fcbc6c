"""Finds out whether this machine can count, by counting a known kernel."""
