"""Compares what a program does with and without a change.

`items` turns requests, answers, output and files into lists of one form, less what any cure may alter
(`incidental`, `times`, `printed`). `noise` learns what varies between unchanged runs, `differences` finds
what is left, and `wording` describes it without a secret. `comparison` decides what is compared, and how
strictly. `callers` reads the two runs in which cookies and callers differ.
"""
