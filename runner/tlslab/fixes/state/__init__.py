"""Reads from the user's source what a task does with the state that it shares with others.

`calls` says which functions a call runs, `threads` which calls hand work to a thread, and `places` which
expressions are shared. `tracing` walks a task's code, `step_log` notes its steps, and `races` finds those
that clash. `deadlines` finds the timeouts that a thread would outlive.
"""
