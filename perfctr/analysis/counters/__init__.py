"""Turns counter samples and windows into each region's counts."""
