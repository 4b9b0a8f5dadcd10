"""The TLS libraries that serve: the standard library's by default, and pyOpenSSL or tlslite-ng for a profile.

The last two are imported only when a profile needs them.
"""
