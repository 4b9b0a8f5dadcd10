"""Starts the command, on a system that can import it."""

import gc
import sys


def main() -> None:
    gc.set_threshold(200_000)  # the imports make about that many objects, and no garbage
    from tlslab.base.errors import Exit

    if sys.platform == "win32":
        print("tlslab: it does not run on native Windows. Install and run it in WSL 2.", file=sys.stderr)
        sys.exit(Exit.LAB)
    from tlslab.cli import main as command

    command.main()


if __name__ == "__main__":
    main()
