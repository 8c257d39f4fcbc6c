"""What --ops puts on the program's PYTHONPATH. Its Python may be another, without perfctr."""
