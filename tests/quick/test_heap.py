"""The probe's look at the heap must leave the script's objects as they were."""

import subprocess
import sys

from support import ROOT, environment

SCRIPT = """
import gc, weakref
from tlslab_probe.watch import heap

class Meta(type):
    def __hash__(cls): raise SystemExit("the script's code ran")

class Unhashable(metaclass=Meta): pass
class Wanted: pass
class Other: pass

gc.disable()
unhashable, wanted, other = Unhashable(), Wanted(), Other()
assert heap.instances(Wanted) == [wanted]
reference = weakref.ref(other)
del other
assert reference() is None, "an object outlived its last use"
assert tuple(len(heap.instances(Wanted)) for _ in range(12)) == (1,) * 12  # a tuple that must be resized
"""


def test_a_look_at_the_heap_keeps_nothing_alive_and_runs_no_code_of_the_script():
    done = subprocess.run(
        [sys.executable, "-S", "-c", SCRIPT],
        env=environment(PYTHONPATH=ROOT / "probe"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
