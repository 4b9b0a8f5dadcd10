"""Each server profile, as a client that is not Python sees it: `openssl s_client`, or curl."""

import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import threading
from types import SimpleNamespace

import pytest
from cryptography import x509

from support import TLSLAB, environment, eventually
from tlslab.spec import servers
from tlslab_server.profiles import PROFILES
from tlslab_server.site import Site
from tlslab_server.trust import OTHER_TENANT, Authority

GET = b"GET /get HTTP/1.1\r\nHost: localhost\r\n\r\n"
LAST_GET = GET.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n")
STRICT = ("-cipher", "ECDHE+AESGCM:DHE+AESGCM:@SECLEVEL=2", "-min_protocol", "TLSv1.2")
LAX = ("-cipher", "ALL:@SECLEVEL=0", "-min_protocol", "TLSv1", "-legacy_server_connect")
OK = "HTTP/1.1 200 OK"


@pytest.fixture(scope="module")
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


@pytest.fixture(scope="module")
def authority():
    return Authority()


@pytest.fixture
def serve(loop, authority, tmp_path, labs_programs):
    """Opens a site with a profile, and returns clients for it."""
    sites = []

    def within(call):
        async def result():
            return call()

        return asyncio.run_coroutine_threadsafe(result(), loop).result()

    def opened(profile, require_sni=False, any_name=False):
        sites.append(site := within(lambda: Site(authority, profile, require_sni)))
        listening = site.listen("127.0.0.1", any_name=any_name)
        port, http_port = asyncio.run_coroutine_threadsafe(listening, loop).result()
        trust = authority.trust(profile)
        for name, content in {"TLSLAB_CA": trust.ca, **trust.files}.items():
            (tmp_path / name).write_text(content)

        def run(*command, stdin=b""):
            env = environment(OPENSSL_CONF=os.devnull)
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": 300}
            return subprocess.run(command, input=stdin, cwd=tmp_path, env=env, **options).stdout.decode(
                "latin-1"
            )

        def command(*options, name="localhost"):
            named = ("-servername", name, "-verify_hostname", name) if name else ("-noservername",)
            connect = (
                labs_programs / "openssl",
                "s_client",
                "-connect",
                f"127.0.0.1:{port}",
                "-CAfile",
                "TLSLAB_CA",
            )
            return (*connect, *named, "-verify_return_error", "-ign_eof", *options)

        def ledger():
            return within(site.ledger.report)

        def ends():
            return eventually(lambda: "unfinished" not in (found := ledger()["handshake_ends"]) and found)

        return SimpleNamespace(
            port=port,
            http_port=http_port,
            in_flight=lambda: site.ledger.in_flight,
            command=command,
            s_client=lambda *options, stdin=LAST_GET, **how: run(*command(*options, **how), stdin=stdin),
            curl=lambda path, *options: run(
                *("curl", "-q", "-sSi", "--noproxy", "*", "--cacert", "TLSLAB_CA", *options),
                f"https://127.0.0.1:{port}{path}",
            ),
            ledger=ledger,
            ends=ends,
        )

    yield opened
    for site in sites:
        within(site.close)


def certificates(output):
    blocks = re.findall(r"-----BEGIN CERT.*?END CERTIFICATE-----", output, re.DOTALL)
    return [x509.load_pem_x509_certificate(block.encode()) for block in blocks]


def test_the_catalog_describes_exactly_what_is_served(authority):
    assert list(servers.PROFILES) == list(PROFILES)
    assert {name: tuple(authority.trust(name).files) for name in PROFILES} == {
        name: profile.variables for name, profile in servers.PROFILES.items()
    }


@pytest.mark.parametrize(
    ("profile", "shown", "error", "end"),
    [
        (
            "no-reneg-info",
            "Renegotiation IS NOT supported",
            "unsafe legacy renegotiation",
            "client sent alert",
        ),
        ("sha1-sig", "Peer signing digest: SHA1", "wrong signature type", "client sent alert"),
        ("dh1024", "DH, 1024 bits", "dh key too small", "client sent alert"),
        ("dh1024-first", "DH, 1024 bits", "dh key too small", "client sent alert"),
        ("tls10", "Protocol  : TLSv1\n", "alert protocol version", "server refused: unsupported protocol"),
        (
            "rsa-kx",
            "Cipher is AES256-GCM-SHA384",
            "alert handshake failure",
            "server refused: no shared cipher",
        ),
        ("rsa1024", "public key is 1024 bit", "EE certificate key too weak", "client sent alert"),
        ("sha1-cert", "sigalg: (RSA-SHA1|sha1WithRSA)", "digest algorithm too weak", "client sent alert"),
    ],
)
def test_a_lax_client_sees_the_weakness_that_a_strict_one_refuses(serve, profile, shown, error, end):
    site = serve(profile)
    assert error in site.s_client(*STRICT)
    assert [how[: len(end)] for how in site.ends()] == [end]
    assert site.ledger()["requests"] == 0
    output = site.s_client(*LAX)
    assert OK in output and re.search(shown, output), output
    assert (site.ends()["completed"], site.ledger()["answered"]) == (1, 1)


def test_only_dh1024_first_serves_a_client_without_diffie_hellman(serve):
    assert OK in serve("dh1024-first").s_client("-cipher", "ECDHE+AESGCM:@SECLEVEL=2")
    assert "alert handshake failure" in serve("dh1024").s_client("-cipher", "ECDHE+AESGCM")


def test_big_hello_never_answers_a_long_one(serve, tmp_path):
    site = serve("big-hello")
    assert OK in site.s_client("-groups", "X25519")
    padded = site.command("-groups", "X25519", "-alpn", ",".join(["x" * 200] * 7))
    with subprocess.Popen(padded, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as client:
        try:
            eventually(
                lambda: any("server ignored a hello" in how for how in site.ledger()["handshake_ends"])
            )
            assert OK in site.s_client("-groups", "X25519")
            assert client.poll() is None
        finally:
            client.kill()


def test_pha_asks_after_the_request(serve):
    site, own = serve("pha"), ("-cert", "TLSLAB_CLIENT_CERT")
    output = site.s_client("-enable_pha", "-msg", *own)
    assert OK in output and output.index("Finished") < output.index("CertificateRequest")
    assert "did not offer post-handshake" in site.s_client(*own)
    assert "sent no certificate" in site.s_client("-enable_pha")
    assert OK in site.s_client("-tls1_2", *own)
    assert site.ledger()["errors"] == {"403 for GET /get": 2}


def test_no_aki_fails_only_a_strict_check(serve):
    site = serve("no-aki")
    assert OK in site.s_client()
    assert "Missing Authority Key Identifier" in site.s_client("-x509_strict")


def test_cn_only_has_no_alternative_name(serve):
    output = serve("cn-only").s_client()
    (leaf,) = certificates(output)
    assert OK in output and leaf.subject.rfc4514_string() == "CN=localhost"
    assert x509.SubjectAlternativeName not in {type(extension.value) for extension in leaf.extensions}


def test_expired_cross_leads_to_an_expired_root_too(serve, tmp_path):
    site = serve("expired-cross")
    output = site.s_client("-showcerts")
    root, expired = certificates((tmp_path / "TLSLAB_CA").read_text())
    _, cross = certificates(output)
    assert OK in output and (cross.subject, cross.issuer) == (root.subject, expired.subject)
    both = (tmp_path / "TLSLAB_CA").read_text()
    (tmp_path / "TLSLAB_CA").write_text(both[both.rindex("-----BEGIN") :])
    assert "certificate has expired" in site.s_client()


def test_no_intermediate_passes_once_the_client_has_it(serve, tmp_path):
    site = serve("no-intermediate")
    assert "unable to get local issuer certificate" in site.s_client()
    with (tmp_path / "TLSLAB_CA").open("a") as bundle:
        bundle.write((tmp_path / "TLSLAB_INTERMEDIATE").read_text())
    assert OK in site.s_client()


def test_ragged_eof_sends_neither_a_length_nor_a_close_notify(serve):
    output = serve("ragged-eof").s_client(stdin=GET)
    assert OK in output and "unexpected eof while reading" in output
    assert "Content-Length" not in output and "chunked" not in output
    assert "unexpected eof" not in serve("no-aki").s_client()


def test_hello_eof_closes_without_a_byte(serve):
    site = serve("hello-eof")
    assert "has read 0 bytes" in site.s_client()
    assert site.ends() == {"server hung up on the hello": 1}


def test_early_413_answers_before_the_body(serve):
    site = serve("early-413")
    head = b"POST /post HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8000000\r\n\r\n"
    assert "HTTP/1.1 413" in site.s_client(stdin=head)
    assert OK in site.curl("/post", "-d", "small")
    assert site.ledger()["errors"] == {"413 for POST /post": 1}


def test_idle_race_drops_each_connections_second_request(serve):
    site = serve("idle-race")
    assert [site.s_client(stdin=GET + GET).count(OK) for _ in range(2)] == [1, 1]
    assert eventually(lambda: site.ledger()["requests"] == 4) and site.ledger()["answered"] == 2


@pytest.mark.parametrize("profile", [None, "dh1024-first", "no-aki"])
def test_each_library_carries_megabytes_and_any_name(serve, profile, tmp_path):
    site, ecdhe = serve(profile, require_sni=True, any_name=True), ("-cipher", "ECDHE+AESGCM")
    assert OK in site.s_client(*ecdhe, name="my_api.billing.example")
    assert "Verify return code: 0" in site.s_client(*ecdhe, "-verify_hostname", OTHER_TENANT, name=None)

    site, ecdhe = serve(profile), ("--ciphers", "ECDHE+AESGCM")
    assert "hostname mismatch" in site.s_client("-cipher", "ECDHE+AESGCM", name="api.billing.example")
    (tmp_path / "body").write_bytes(b"x" * 3_000_000)
    echo = json.loads(site.curl("/post", "--data-binary", "@body", *ecdhe).rpartition("\r\n\r\n")[2])
    assert (echo["bytes"], echo["url"][:6]) == (3_000_000, "https:")
    assert len(site.curl("/bytes/3000000", *ecdhe).partition("\r\n\r\n")[2]) == 3_000_000


@pytest.mark.parametrize("profile", [None, "dh1024", "no-aki"])
def test_what_is_not_tls_is_refused_and_recorded(serve, profile):
    site = serve(profile)
    with socket.create_connection(("127.0.0.1", site.port)) as raw:
        raw.sendall(GET * 200)
        assert [how.partition(":")[0] for how in site.ends()] == ["server refused"]


def test_a_client_that_leaves_does_not_inflate_the_peak(serve):
    site = serve(None)
    for at_once, peak in ((1, 1), (1, 1), (1, 1), (3, 3)):
        with contextlib.ExitStack() as clients:
            for _ in range(at_once):
                client = clients.enter_context(socket.create_connection(("127.0.0.1", site.http_port)))
                client.sendall(GET.replace(b"/get", b"/delay/600"))
            eventually(lambda at_once=at_once: site.in_flight() == at_once)
        eventually(lambda: not site.in_flight())
        assert (site.ledger()["peak_in_flight"], site.ledger()["answered"]) == (peak, 0)


def test_serve_ignores_the_hosts_openssl_policy(started, tmp_path, program):
    program("openssl")
    policy = tmp_path / "strict.cnf"
    policy.write_text(
        "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
        "[c]\nProtocol = -TLSv1\nMinProtocol = TLSv1.3\nCipherString = ECDHE+AESGCM:@SECLEVEL=3\n"
    )
    words = [TLSLAB, "serve", "--port", "0", "--http-port", "0", "--server", "tls10"]
    process = started(words, env=environment(OPENSSL_CONF=policy))
    url, _, ca = (process.stdout.readline().strip().partition("=")[2].strip("'") for _ in range(3))
    address = f"127.0.0.1:{url.rpartition(':')[2]}"
    client = ["openssl", "s_client", "-connect", address, "-CAfile", ca, "-verify_return_error", "-ign_eof"]
    done = subprocess.run([*client, *LAX], input=LAST_GET, capture_output=True, timeout=300)
    assert OK.encode() in done.stdout and b"Protocol  : TLSv1\n" in done.stdout
