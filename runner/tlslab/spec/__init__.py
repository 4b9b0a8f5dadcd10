"""From stage folders, freezes and remedies to cells. Nothing here builds or runs anything."""
