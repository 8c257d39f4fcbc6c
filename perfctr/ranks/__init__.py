"""Results of several ranks or GPUs: their statistics, and merging them."""
