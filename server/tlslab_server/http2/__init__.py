"""HTTP/2 through h2, which only a site that offers it imports.

Each stream becomes one of aiohttp's requests, so routes, gate, transcript and injections need not know.
"""
