"""Reads and edits Python source of any version from 2.6 on, and keeps its formatting.

`syntax` makes any version parsable. A `SourceFile` is one parsed file, and `names` says what its names
mean. A `Codebase` is all of the user's files, and finds a stack's frames in them. A `Draft` collects
the changes to one file; `imports`, `arguments`, `blocks` and `definitions` write the common ones into it.
"""
