"""What limits each region, on the GPU that it ran on and on others."""
