"""Statistics over ranks and GPUs."""
