import eventlet

eventlet.monkey_patch()

import os
import socket

import requests

URL = os.environ["TLSLAB_URL"] + "/get"
session = requests.Session()


def is_an_address(host):
    try:
        return bool(socket.getaddrinfo(host, 443, flags=socket.AI_NUMERICHOST))
    except socket.gaierror:
        return False


def check(host):
    response = session.get(URL, timeout=10)
    return response.ok, is_an_address(host)


print(len({check("api.example") for _ in range(250)}), "outcome")
