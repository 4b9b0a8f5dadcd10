"""One module for each command: a function from a session and a request to results."""
