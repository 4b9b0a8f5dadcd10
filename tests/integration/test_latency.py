"""`latency` on loopback: the relay carries everything whole, and the server counts the round trips."""

import asyncio
import http.client
import os
import socket
import ssl

import pytest

from tlslab_server.relay import FIRST_WINDOW, Relay
from tlslab_server.site import Site
from tlslab_server.trust import Authority

AUTHORITY = Authority(["localhost"])


def served(client, profile=None):
    """Run a client in a thread, with the ports of a site. Return its result, and the site."""

    async def serve():
        site = Site(AUTHORITY, profile, inject={"kind": "latency", "value": 0.02})
        ports = await site.listen("127.0.0.1")
        try:
            return await asyncio.to_thread(client, *ports), site
        finally:
            site.close()

    return asyncio.run(asyncio.wait_for(serve(), 60))


@pytest.mark.parametrize(
    ("version", "profile", "round_trips"),
    [(None, None, 2), (ssl.TLSVersion.TLSv1_2, None, 4), (ssl.TLSVersion.TLSv1_2, "ragged-eof", 4)],
)
def test_a_new_connection_costs_its_handshakes(version, profile, round_trips):
    def client(https, plain):
        connection = http.client.HTTPConnection("127.0.0.1", plain)
        if version:
            context = ssl.create_default_context(cadata=AUTHORITY.trust(profile).ca)
            context.maximum_version = version
            connection = http.client.HTTPSConnection("localhost", https, context=context)
        connection.connect()
        ports = connection.sock.getsockname()[1], connection.sock.getpeername()[1]
        for _ in range(1 if profile else 3):
            connection.request("GET", "/get")
            assert connection.getresponse().read().startswith(b"{")
        connection.close()
        return ports

    ports, site = served(client, profile)
    counted = site.injected()["round_trips"]
    assert counted["new"] == {"requests": 1, "each": round_trips}
    assert counted["pooled"] == ({"requests": 0, "each": 0} if profile else {"requests": 2, "each": 1})
    assert {(span["port"], span["server_port"]) for span in site.ledger.report()["spans"]} == {ports}


def relayed(scenario, round_trip=0.002):
    """Run a coroutine with the two ends of a relay, and check that the relay ends once both have."""

    async def run():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            client = socket.create_connection(listener.getsockname())
            relay = Relay(listener.accept()[0], round_trip, lambda _: None)
        running = asyncio.create_task(relay.run())
        client.setblocking(False)
        with client, relay.far_end:
            await scenario(asyncio.get_running_loop(), client, relay.far_end)
        await running

    asyncio.run(asyncio.wait_for(run(), 60))


async def read_all(loop, end):
    pieces = []
    while piece := await loop.sock_recv(end, 2**20):
        pieces.append(piece)
    return pieces


def test_megabytes_arrive_whole_in_both_directions_and_each_end_is_passed_on():
    data = os.urandom(6 * 2**20)

    async def send(loop, end):
        await loop.sock_sendall(end, data)
        end.shutdown(socket.SHUT_WR)

    async def scenario(loop, client, server):
        for sender, receiver in (client, server), (server, client):
            _, pieces = await asyncio.gather(send(loop, sender), read_all(loop, receiver))
            assert b"".join(pieces) == data
            assert len(pieces[0]) < len(data)

    relayed(scenario)


def test_only_the_first_window_is_sent_before_any_acknowledgement():
    async def scenario(loop, client, server):
        await loop.sock_sendall(server, bytes(4 * FIRST_WINDOW))
        assert len(await loop.sock_recv(client, 2**20)) == FIRST_WINDOW

    relayed(scenario, round_trip=0.1)


def test_a_client_that_leaves_in_the_middle_of_an_answer_ends_the_servers_writes():
    async def scenario(loop, client, server):
        client.close()
        with pytest.raises(ConnectionError):
            while True:
                await loop.sock_sendall(server, bytes(2**16))

    relayed(scenario)
