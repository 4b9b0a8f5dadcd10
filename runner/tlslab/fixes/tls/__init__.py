"""The TLS settings that may get past a refusal, and how each client takes them.

`context_settings` lists them. `request_sites` finds the user's requests, and `origins` where they go.
`adapters` writes a setting for requests, and `clients` for the other libraries, both through `contexts`.
`mounts` finds the adapters that a session has already.
"""
