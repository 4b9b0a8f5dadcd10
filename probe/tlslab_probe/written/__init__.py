"""Tells which files a command wrote, and what they hold. The agent imports this; the command does not."""
