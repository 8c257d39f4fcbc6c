"""Figures, drawn with Matplotlib. Importing any of these takes half a second."""

import logging

# Its warnings are of its own caches, which a read-only home cannot hold.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
