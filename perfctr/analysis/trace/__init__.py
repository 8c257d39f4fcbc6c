"""What the kernel trace shows: when the GPU idles and why, and each kernel and copy."""
