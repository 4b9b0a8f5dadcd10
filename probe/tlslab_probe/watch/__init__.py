"""The watchers: the parts of the probe that cost time, and so are off in a timed run.

A watcher is a module with `install()`, which may return a function to call at exit. The other
modules are the watchers' shared parts.
"""
