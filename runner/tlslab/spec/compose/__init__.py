"""A service of a Compose file, with those that it depends on."""
