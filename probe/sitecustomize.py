"""Starts the probe. Python imports this at start-up when its folder is on PYTHONPATH."""

import os
import sys

import tlslab_start


def _run_the_hidden_one():
    # type: () -> None
    """Run the environment's own sitecustomize, which this file hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    position = [os.path.abspath(entry) for entry in sys.path].index(here)
    entry = sys.path.pop(position)
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        pass
    finally:
        sys.path.insert(position, entry)
        sys.modules["tlslab_sitecustomize"] = this  # Python 2 clears a module that nothing holds
        sys.modules.setdefault("sitecustomize", this)


tlslab_start.start()
_run_the_hidden_one()
