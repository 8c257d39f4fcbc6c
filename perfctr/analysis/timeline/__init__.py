"""Whole GPUs over time, with no markers: `-t` and `-S`."""
