"""The HTML report: its data, its template, its style and its scripts."""
