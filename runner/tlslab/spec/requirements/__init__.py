"""A user's requirements files. Each format has a module."""
