"""Each module records one thing beside the program."""
