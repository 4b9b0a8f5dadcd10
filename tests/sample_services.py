"""Services for the lab to load."""

import subprocess

FASTAPI = ["fastapi==0.115.6", "requests==2.32.3", "uvicorn==0.32.1"]

FLASK = ["flask==3.0.3", "gunicorn==23.0.0", "gevent==24.11.1", "requests==2.32.3"]

PYTHON = ("--python", "3.11")

API = """\
import os

import requests
from fastapi import FastAPI

app = FastAPI()


@app.get("/invoice")
async def invoice():
    headers = {"Authorization": os.environ["BILLING_KEY"]}
    answer = requests.get("https://api.billing.example/v1/invoices", headers=headers)
    return answer.json()
"""

PRELOADED = """
    import requests
    from flask import Flask

    app = Flask(__name__)


    @app.route("/")
    def index():
        return requests.get("https://api.billing.example/v1/plans").text
"""

PLAIN = """
    import os, signal, ssl, sys
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from socketserver import ThreadingMixIn
    from urllib.request import urlopen

    CONTEXT = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])

    def call():
        return urlopen(os.environ["TLSLAB_URL"] + "/delay/0.2", context=CONTEXT).read()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/broken":
                {}["absent"]
            if self.path == "/":
                call()
            self.send_response(404 if self.path == "/absent" else 200)
            self.end_headers()

    class Threaded(ThreadingMixIn, HTTPServer):
        pass

    def stop(*_):
        print("stopped cleanly")
        sys.exit()

    signal.signal(signal.SIGTERM, stop)
    call()  # a warm-up, which is not part of the load
    kind = Threaded if "threads" in sys.argv else HTTPServer
    kind(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def applied(folder):
    subprocess.run(["git", "apply", "fix.diff"], cwd=folder, check=True)


def own_line(stack):
    return [frame for frame in stack if frame["owner"] == "script"][-1]
