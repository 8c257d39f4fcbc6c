"""GPU and wall times, as they would have been without counting."""
