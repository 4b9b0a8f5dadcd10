"""`python summary.py SCRIPT [ARG...]`, as Compose starts a stage: trust, run, print the outcome.

There is no runner here, so there is no ledger and no verdict: only what the probe saw.
"""

import json
import os
import subprocess
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
EVENTS = "/tmp/events"


def trust_the_lab():
    # type: () -> None
    with open(os.environ["TLSLAB_CA"]) as source:
        authority = source.read()
    with open("/lab/bundles") as listing:
        paths = listing.read().splitlines()
    for path in paths:
        with open(path, "ab") as bundle:  # the container's own copy
            bundle.write(("\n" + authority).encode("ascii"))


def main():
    # type: () -> int
    trust_the_lab()
    variables = dict(os.environ, TLSLAB_EVENTS=EVENTS, PYTHONPATH=HERE)
    status = subprocess.call([sys.executable, os.path.join(HERE, "launch.py")] + sys.argv[1:], env=variables)
    seen = {}
    with open(EVENTS) as events:
        for line in events:
            event = json.loads(line)
            seen[event["kind"]] = event
    rows = [("python", seen["start"]["python"])]
    if "openssl" in seen:
        rows.append(("openssl", seen["openssl"]["version"]))
    if "work" in seen:
        rows.append(("time", "%.1f s" % seen["work"]["seconds"]))
    if "classes" in seen:
        rows.extend(sorted(row for row in seen["classes"]["classes"].items() if row[1]))
    if "error" in seen:
        rows.append(("error", seen["error"]["text"]))
    for row in rows:
        sys.stdout.write("%-21s %s\n" % row)
    return status or int("error" in seen)


if __name__ == "__main__":
    sys.exit(main())
