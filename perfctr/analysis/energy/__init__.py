"""Joules and the other values of NVML's sensors."""
