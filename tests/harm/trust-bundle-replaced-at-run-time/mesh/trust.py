"""The mesh's CA changes daily. Its agent stages the new bundle, and then sends SIGHUP."""
import os
import signal

from mesh import settings


def install_staged(*_):
    os.replace(settings.STAGED_BUNDLE, settings.TRUST_BUNDLE)


def listen_for_updates():
    signal.signal(signal.SIGHUP, install_staged)
