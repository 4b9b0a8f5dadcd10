"""Gets packages' source out of git repositories, with the host's git and none of the repositories' code."""
