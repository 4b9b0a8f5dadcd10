"""Proposes the changes that might cure a fault."""
