"""Small services of the shapes that real ones have: behind a log-in, with a database, or fed by a queue."""

from support import freeze, write

PYTHON = ("--python", "3.11")
TOKEN = "made-up-Zq7xK2pv9Lm4"

SCHEMA = """\
CREATE TABLE orders (id serial PRIMARY KEY, sku text NOT NULL, made timestamptz DEFAULT now());
INSERT INTO orders (sku) VALUES ('seed');
"""

# Each answer tells how many rows there are, so a run that saw another's would show it.
SHOP = """\
import json
import os
import pathlib
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg2


class Shop(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/login":
            return self.answer(200, os.environ["API_TOKEN"])
        if self.headers["Authorization"] != "Bearer " + os.environ["API_TOKEN"]:
            return self.answer(401, "who are you?")
        print("got", self.headers["Authorization"], body)
        urllib.request.urlopen("https://api.billing.example/charges", body).read()
        with psycopg2.connect(os.environ["DATABASE_URL"]) as database, database.cursor() as cursor:
            cursor.execute("SET TIME ZONE 'Europe/Paris'")
            cursor.execute("INSERT INTO orders (sku) VALUES (%s)", [json.loads(body)["sku"]])
        self.answer(201, "made")

    def do_GET(self):
        self.answer(405, "no", Allow="OPTIONS, POST")

    def answer(self, status, text, **headers):
        self.send_response(status)
        for pair in headers.items():
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(text.encode())


with psycopg2.connect(os.environ["DATABASE_URL"]) as database, database.cursor() as cursor:
    cursor.execute("SELECT count(*), current_user, current_database() FROM orders")
    assert cursor.fetchone()[0] == 1, "the rows of another run"
marks = pathlib.Path("made/marks")
assert marks.read_text() == "set up\\n" and not os.path.exists("stale"), "the files of another run"
marks.write_text("ran\\n")
ThreadingHTTPServer(("127.0.0.1", 8000), Shop).serve_forever()
"""
SET_UP_SHOP = (
    *("--setup", 'psql "$DATABASE_URL" -qf schema.sql'),
    *("--setup", "rm -f stale; mkdir made; echo set up >> made/marks"),
)

# It takes longer than the service to start, and calls another host itself before it logs in.
CLIENT = """\
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor


def post(url, body=b"", **headers):
    return urllib.request.urlopen(urllib.request.Request(url, body, headers)).read().decode()


with ThreadPoolExecutor(5) as pool:
    list(pool.map(post, ["https://login.example/"] * 5))
    token = post("http://127.0.0.1:8000/login")
for _ in range(3):
    print(post("http://127.0.0.1:8000/orders", b'{"sku": "A"}', Authorization="Bearer " + token))
"""

WORKER = """\
import os
import urllib.request

import redis

queue = redis.Redis.from_url(os.environ["REDIS_URL"])
assert queue.get("seeded") == b"yes" and not queue.exists("done"), "the keys of another run"
while True:
    _, job = queue.blpop("jobs")
    urllib.request.urlopen("https://api.mail.example/send", job).read()
    queue.incr("done")
"""


def shop(folder):
    """Write the shop's files, and return the options that run it."""
    for name, text in {"shop.py": SHOP, "schema.sql": SCHEMA, "client.py": CLIENT, "stale": ""}.items():
        write(folder / name, text)
    environment = (*PYTHON, "-r", freeze(folder, "psycopg2-binary==2.9.10"), "--env", f"API_TOKEN={TOKEN}")
    return (*environment, "--service", "postgres", *SET_UP_SHOP, "--delay", 0.3)


def worker(folder):
    write(folder / "worker.py", WORKER)
    environment = (*PYTHON, "-r", freeze(folder, "redis==5.2.1"), "--service", "redis", "--delay", 0.3)
    return (*environment, "--setup", 'redis-cli -u "$REDIS_URL" set seeded yes')
