"""The .pth file that starts the probe in a Python, whatever became of its variables.

Python reads such a file in site-packages even under -I, and before any sitecustomize.
"""

import os

NAME = "zz_tlslab_probe.pth"  # last, as sitecustomize would be
VARIABLES = "probe-variables.json"
"""The file in a sandbox's root from which a process with a cleared environment gets the lab's variables."""


def content(probe: str, root: str) -> str:
    """Return the file's one line, in ASCII, for Python 2.6 and later."""
    folder, variables = (os.fsencode(path) for path in (probe, f"{root}/{VARIABLES}"))
    statements = [
        "import os, sys",
        "sys.dont_write_bytecode = True",
        f"sys.path.append(getattr(os, 'fsdecode', str)({folder!r}))",
        f"__import__('tlslab_start').start({variables!r})",
        "sys.path.pop()",
    ]
    return "; ".join(statements) + "\n"
