"""Compares results, and tells real change from noise."""
