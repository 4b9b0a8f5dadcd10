"""One run of one cell, as the probe, the server and the operating system saw it."""
