"""Stages that pass between people: saving one without its secrets, and running a stranger's."""
