"""What follows from results: merging, comparing, verdicts and prediction."""
