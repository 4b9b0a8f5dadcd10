"""The listed remedies that share something, run in a Python of their own: what they must not share."""

import subprocess
import sys
import textwrap

from tlslab.spec import remedies

SERVER = """
import http.server, threading

class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = f"{self.client_address[1]} {self.headers['Cookie']}".encode()
        self.send_response(200)
        self.send_header("Set-Cookie", "user=first")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo)
threading.Thread(target=server.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{server.server_port}/"
"""


def check(name, code, first=""):
    (remedy,) = [one for one in remedies.known() if one.name == name]
    program = "\n".join([first, remedy.code, textwrap.dedent(code)])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stderr


def test_calls_share_a_connection_but_no_cookie():
    code = """
        first, second = (requests.get(URL).text for _ in range(2))
        assert first == second and second.endswith("None")
        assert requests.get(URL, verify=False).text != first
    """
    check("one connection pool for every request", code, SERVER)


def test_an_adapter_with_a_context_of_its_own_keeps_it():
    code = """
        import ssl
        def context_of(adapter, verify=True):
            pool = adapter.poolmanager.connection_from_url("https://api.example")
            adapter.cert_verify(pool, "https://api.example", verify, None)
            return pool.conn_kw.get("ssl_context")

        one, other, special = (requests.adapters.HTTPAdapter() for _ in range(3))
        special.init_poolmanager(1, 1, ssl_context=(own := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)))
        assert context_of(one) is context_of(other) is not None
        assert context_of(special) is own and context_of(one, verify=False) is None
    """
    check("one SSL context for requests", code)


def test_a_context_that_the_user_makes_is_not_shared():
    check(
        "one default SSL context", "assert ssl.create_default_context() is not ssl.create_default_context()"
    )
