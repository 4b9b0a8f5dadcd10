"""Close observation.

A watcher is a module with `install()`, which may return a function to call at exit. The other
modules are the watchers' shared parts.
"""
