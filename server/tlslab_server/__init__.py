"""The lab's HTTPS server. It witnesses what clients do and knows nothing of stages."""

import os


def ignore_openssl_configuration() -> None:
    """Keep the host's policy from changing what is offered. Call it before cryptography is imported."""
    os.environ["OPENSSL_CONF"] = os.devnull
