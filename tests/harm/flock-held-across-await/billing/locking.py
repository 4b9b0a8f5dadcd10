import fcntl
import hashlib
import os
from contextlib import contextmanager

from billing import settings


@contextmanager
def exclusive(account):
    """Keep the other workers off this account."""
    if not settings.LOCK_DIR:
        yield
        return
    name = hashlib.sha256(account.encode()).hexdigest()
    descriptor = os.open(os.path.join(settings.LOCK_DIR, name), os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
