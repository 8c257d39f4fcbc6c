"""Plans a measurement, runs the program and samples power, leaving a run folder."""
