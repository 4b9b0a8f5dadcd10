"""The steps of the edits that end a wait: finding the call, its timeouts, and a limit on its whole time."""
