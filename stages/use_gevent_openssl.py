"""Activates gevent-openssl wherever it is installed."""

try:
    import gevent_openssl
except ImportError as error:
    if "gevent_openssl" not in str(error):
        raise
else:
    gevent_openssl.monkey_patch()
