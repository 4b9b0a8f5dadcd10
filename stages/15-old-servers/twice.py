"""`twice.py CLIENT [upload]`: two requests on one connection, with every setting as the client has it."""

import os
import sys

URL = os.environ["TLSLAB_URL"]
CA = os.environ["TLSLAB_CA"]
CERTIFICATE = os.environ.get("TLSLAB_CLIENT_CERT")  # set only where the server asks for one
CLIENT = sys.argv[1]


def with_requests(method, path, body):
    # type: (str, str, bytes | None) -> int
    return int(session.request(method, URL + path, data=body, verify=CA, cert=CERTIFICATE).status_code)


def with_stdlib(method, path, body):
    # type: (str, str, bytes | None) -> int
    connection.request(method, path, body)
    response = connection.getresponse()
    response.read()
    return response.status


if CLIENT == "requests":
    import requests

    session, send = requests.Session(), with_requests
else:
    import http.client
    import ssl

    context = ssl.create_default_context(cafile=CA)
    if CERTIFICATE:
        context.load_cert_chain(CERTIFICATE)
    connection, send = http.client.HTTPSConnection(URL.partition("://")[2], context=context), with_stdlib

statuses = [send("GET", "/get", None), send("GET", "/get", None)]
if statuses != [200, 200]:
    sys.exit("the answers were %s" % statuses)
if "upload" in sys.argv:  # a refusal that the client can read is a pass
    print(send("POST", "/post", b"x" * 32 * 1024 * 1024))
