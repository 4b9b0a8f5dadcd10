"""General algorithms that search by experiment. They start no process: every run goes through a Runner.

A `Frontier` orders what waits to be tried, and `Screening` gives each `Trial` one run against its `Baseline`.
`reduction` drops what is not needed, `boundary` bisects, and a `Prover` rules out chance.
A `Budget` bounds every wait.
What is worth trying, and which cure is better, is for the caller to say.
"""
