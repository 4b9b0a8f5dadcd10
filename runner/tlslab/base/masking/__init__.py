"""Finds secrets, and masks them in all that the lab writes. Writers call `secrets.redact`."""
