"""Starts the command, on a system that can import it."""

import sys

from tlslab.base.errors import Exit


def main() -> None:
    if sys.platform == "win32":
        print("tlslab: it does not run on native Windows. Install and run it in WSL 2.", file=sys.stderr)
        sys.exit(Exit.LAB)
    from tlslab.cli import main as command

    command.main()


if __name__ == "__main__":
    main()
