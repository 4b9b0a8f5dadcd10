"""Compares what a program does with and without a change.

`items` turns requests, answers, output and files into lists of one form, less what `incidental` says that any
cure may alter. `noise` learns what varies between unchanged runs. `comparison` finds what is left, and
`wording` describes it without a secret. `callers` reads the two runs in which cookies and callers differ.
"""
