"""Names the releases of httpx in which the making of an SSL context changed."""

WITH_CREATE_SSL_CONTEXT = (0, 14)
# Before this, create_ssl_context() needs `trust_env=True` to read SSL_CERT_FILE as a client does.
TRUSTING_VARIABLES = (0, 17)
