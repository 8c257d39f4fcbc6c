"""Replays a job's MPI calls on another network, and with another GPU's times."""
