"""The probe: observes a Python process from inside. Python 2.6 and later, standard library only.

Import order is the subject of the lab, so nothing here may import ssl, socket, select, selectors
or threading before the script does, not even through logging, platform or tempfile.

A script may use `work` and `note`. Both do nothing outside the lab.
"""

from tlslab_probe.marks import note, work

__all__ = ["note", "work"]
