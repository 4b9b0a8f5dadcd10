import eventlet

eventlet.monkey_patch()

import os

import requests


def check(number):
    return requests.get(os.environ["TLSLAB_URL"] + "/delay/0.3", params={"shop": number}).status_code


for status in eventlet.GreenPool().imap(check, range(5)):
    print(status)
