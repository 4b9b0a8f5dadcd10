"""`python launch.py SCRIPT [ARG...]` runs the cell's set-up code, then SCRIPT as __main__."""

# No name is bound here, because the script takes this module's namespace.
__import__("tlslab_probe.script").script.run()
