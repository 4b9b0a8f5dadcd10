"""Proposes other packages, releases and interpreters."""
