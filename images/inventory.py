"""Describes the interpreter that runs it, as one line of JSON. Python 2.6 and later."""

import json
import os
import pkgutil
import site
import sys

try:
    import ssl

    openssl = getattr(ssl, "OPENSSL_VERSION", None)
except ImportError:
    openssl = None

path = sys.path[1:]
modules = sorted(set(module[1] for module in pkgutil.iter_modules(path)))
# Python 2.6 and the old virtualenv lack the function.
sites = getattr(site, "getsitepackages", list)() + [os.path.dirname(os.__file__) + "/site-packages"]
about = {"python": sys.version.split()[0], "openssl": openssl, "path": path, "modules": modules}
about["sites"] = [folder for folder in sites if os.path.isdir(folder)]
sys.stdout.write("\n" + json.dumps(about) + "\n")
