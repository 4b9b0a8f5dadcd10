"""Searches by experiment. Nothing here starts a process: it all goes through a Runner."""
