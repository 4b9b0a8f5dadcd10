"""Which cells to run, and when."""
