"""Names the releases of httpx in which the making of an SSL context changed."""

# From this on, `verify` takes a context, and SSLConfig makes a client's own.
TAKING_A_CONTEXT = (0, 11)
WITH_PRIVATE_MODULES = (0, 12)
WITH_CREATE_SSL_CONTEXT = (0, 14)
# Before this, create_ssl_context() needs `trust_env=True` to read SSL_CERT_FILE as a client does.
TRUSTING_VARIABLES = (0, 17)
