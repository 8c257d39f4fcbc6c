"""The streams of a run folder: writing and reading."""
