"""Judging observations. Everything here is pure."""
