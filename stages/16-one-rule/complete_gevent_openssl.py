"""Gives gevent-openssl the recv_into of stage 4, wherever it is installed."""

import sys

if "gevent_openssl" in sys.modules:
    import add_recv_into
