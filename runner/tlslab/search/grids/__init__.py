"""Chooses which cells of a grid to run, and states the fewest rules that fit their labels.

A `Space` holds the possible cells. An `Exploration` asks for runs, and `rules.conclude` states the result.
Both rest on `fitting`, which builds a decision list from `boxes`.
`bounds` says which cells would test that list, and `coverage` which would reveal what it lacks.
`planning` makes a round of both.
"""
