"""What kernels do, by their machine code."""
