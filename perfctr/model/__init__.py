"""Values, results and errors, and how they are stored."""
