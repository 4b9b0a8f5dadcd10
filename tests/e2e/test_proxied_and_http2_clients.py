"""Real clients in the lab's network, through a proxy and over HTTP/2."""

import pytest

from support import NO_SEARCH, ROOT, tlslab, write

pytestmark = pytest.mark.long

HTTPX = ROOT / "tests/networks/http2-abandoned-streams-never-reset/requirements.txt"
OPTIONS = ("-r", HTTPX, "--python", "3.11", "--network", "lab", "--delay", "0", *NO_SEARCH)
CURL = """
    import subprocess, sys

    subprocess.run(["curl", "-sS", "-w", " over %{http_version}", *sys.argv[1:], "https://api.example/"])
"""


def remarks(run):
    return [found["text"] for found in run.first["findings"] if found["kind"] == "no-http2"]


def test_curl_gets_http2_through_a_proxy_that_a_variable_names(backend, tmp_path):
    options = "--backend", backend, "--proto", "http2", "--env", "https_proxy=gate.example:8118"
    run = tlslab("repro", write(tmp_path / "app.py", CURL), *OPTIONS, *options)
    server = run.first["server"]
    assert (run.first["verdict"], remarks(run)) == ("ok", []) and "over 2" in run.first["output"], run.out
    assert (server["protocols"], server["proxied"], server["uncalled"]) == ({"HTTP/2": 1}, 1, [])


@pytest.mark.parametrize(("proto", "flag", "count"), [("https", "--http2", 0), ("http2", "--http1.1", 1)])
def test_curl_gets_a_remark_only_if_it_passes_http2_over(program, tmp_path, proto, flag, count):
    program("curl")
    script = write(tmp_path / "app.py", CURL)
    run = tlslab("repro", script, *OPTIONS, "--backend", "local", "--proto", proto, "--", flag)
    assert "over 1.1" in run.first["output"] and len(remarks(run)) == count


def test_httpx_is_told_of_http2_and_its_hello_to_a_proxy_is_answered_in_clear(backend, tmp_path):
    script = """
        import httpx

        httpx.Client(http2=True).get("https://api.example:8080/")
        httpx.get("https://api.example/", proxy="https://gate.example:8080")
    """
    run = tlslab("repro", write(tmp_path / "app.py", script), *OPTIONS, "--backend", backend)
    assert "WRONG_VERSION_NUMBER" in run.first["error"] and "gate.example:8080" in run.first["cause"]["text"]
    assert run.first["server"]["handshake_ends"] == {"completed": 1, "a plain proxy answered the hello": 1}
    assert "http2=True).get" in remarks(run)[0]


def test_a_stream_that_is_given_up_without_a_reset_has_its_deadline(tmp_path):
    script = """
        import asyncio, contextlib, httpx

        async def main():
            async with httpx.AsyncClient(http2=True, timeout=None) as client:
                for _ in range(10):
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(client.get("https://api.example/"), 600)

        asyncio.run(main())
    """
    options = "--backend", "local", "--proto", "http2", "--inject", "stall"
    run = tlslab("repro", write(tmp_path / "app.py", script), *OPTIONS, *options)
    assert run.first["verdict"] == "ok" and "Each call has a deadline of" in run.prose, run.out
