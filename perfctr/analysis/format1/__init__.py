"""Reads journals of format 1, whose work was divided into units. Nothing else uses this."""
