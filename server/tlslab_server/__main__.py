"""`python -m tlslab_server`: how the runner and Compose start the server."""

# ruff: noqa: E402

import gc

gc.disable()  # the imports make many objects, and no garbage

import argparse
import asyncio
import os
from pathlib import Path

from tlslab_server import ignore_openssl_configuration

ignore_openssl_configuration()
# Importing aiohttp loads the system's CA bundle for its client, which takes a fifth of the start.
os.environ["SSL_CERT_FILE"] = os.devnull

from tlslab_server import control, standalone

gc.freeze()
gc.enable()

parser = argparse.ArgumentParser(prog="tlslab_server")
parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
parser.add_argument("--name", action="append", default=[], help="a host name for the certificate")
parser.add_argument("--ca-file", type=Path, help="serve fixed ports, and write the CA here")
parser.add_argument("--port", type=int, default=8443)
parser.add_argument("--http-port", type=int, default=8080)
parser.add_argument("--require-sni", action="store_true")
parser.add_argument("--server", help="the profile that the fixed ports have")
args = parser.parse_args()

if args.ca_file:
    ports = args.port, args.http_port
    asyncio.run(standalone.serve(args.host, args.name, *ports, args.ca_file, args.require_sni, args.server))
else:
    asyncio.run(control.serve(args.host, args.name))
