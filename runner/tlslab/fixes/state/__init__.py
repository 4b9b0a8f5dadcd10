"""Reads from the user's source what a task does with the state that it shares with others.

`calls` says which functions a call runs, `threads` which calls hand work to a thread, and `places` which
expressions are shared. `tracing` walks a task's code, `step_log` notes its steps, and `races` finds those
that clash, also on a server (`remote`, `addresses`). `holds` finds a switch under one of the `blocking_holds`
or `process_settings`. `deadlines` finds the timeouts that a thread would outlive, and `ordering` says which
steps wait for which.
"""
