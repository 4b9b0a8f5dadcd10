"""The local backend: plain processes, with the user's rights, against a server on loopback."""
