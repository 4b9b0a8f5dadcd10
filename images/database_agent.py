"""Runs one PostgreSQL or Redis beside a sandbox, in its network, on either backend. Python 3.11 and later.

Its working folder is empty and its own. It reads one JSON request a line, and writes one JSON message a line:

    the plan, followed by `size` bytes: the data of an earlier server, as a tar archive
        -> {"ready": true}
    {"rows": true}
        -> {"rows": a text for each table or key that may have changed since the start}
    {"save": true}
        -> {"data": a part of the archive, in base64}..., {"saved": true}

A failure is {"failed": why}. When the input ends, so does this process, and the system ends the server.
"""

import base64
import collections
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

MOST_ROWS = 2000
"""Of one table, or keys of Redis. More are only counted."""
_CHUNK = 192 * 1024

# The columns that a sequence fills, and those that refer to them, depend on the order of the callers.
# How many rows are referred to does not.
_ROWS = r"""
SELECT format($$SELECT %L || count(*) || ' rows' FROM %s$$, c.oid::regclass || E'\t', c.oid::regclass),
  format($$SELECT %L || left((to_jsonb(r) - %s)::text, 2000) FROM %s r
           WHERE age(xmin) < age('{first}'::xid) AND (SELECT count(*) <= {most} FROM %s
             WHERE age(xmin) < age('{first}'::xid))$$,
    c.oid::regclass || E'\t',
    coalesce((SELECT string_agg(quote_literal(attname), ' - ') FROM pg_attribute a
      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        AND (pg_get_serial_sequence(c.oid::regclass::text, attname) IS NOT NULL OR EXISTS (
          SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' AND attnum = ANY (conkey)))
    ), $$''$$),
    c.oid::regclass, c.oid::regclass)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind = 'r' AND nspname !~ '^(pg_|information_schema)' \gexec
SELECT DISTINCT format($$SELECT %L || count(DISTINCT %I) FROM %s$$,
  conrelid::regclass || E'\tdistinct values of ' || attname || ': ', attname, conrelid::regclass)
FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
WHERE contype = 'f' \gexec
"""
# A key that expires is a cache or a lock, and whether it is still there depends on the time.
_KEYS = r"""
local lines, sizes = {}, {list = 'llen', set = 'scard', zset = 'zcard', hash = 'hlen', stream = 'xlen'}
local function shown(text)
  return (#text > 2000 or text:find('[^ -~]')) and redis.sha1hex(text) or text
end
for number = 0, 15 do
  redis.call('select', number)
  local keys = redis.call('keys', '*')
  for _, key in ipairs(#keys <= tonumber(ARGV[1]) and keys or {}) do
    local kind = redis.call('type', key).ok
    if redis.call('ttl', key) == -1 and (kind == 'string' or sizes[kind]) then
      local value = kind == 'string' and shown(redis.call('get', key)) or redis.call(sizes[kind], key)
      table.insert(lines, number .. '\t' .. kind .. ' ' .. shown(key) .. ' ' .. value)
    end
  end
end
return lines
"""


class Failed(Exception):
    pass


def send(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def by_label(lines: str, prefix: str) -> dict[str, str]:
    """Group lines by what stands before their first tab."""
    groups = collections.defaultdict(list)
    for label, tab, text in (line.partition("\t") for line in lines.split("\n")):
        if tab:
            groups[prefix + label].append(text)
    return {label: "".join(f"{text}\n" for text in sorted(texts)) for label, texts in groups.items()}


class Server:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.port = str(plan["port"])
        self.process: subprocess.Popen[bytes] | None = None
        self.inherited = [os.dup2(os.open(plan["programs"], os.O_RDONLY), plan["descriptor"])]

    def program(self, name: str) -> str:
        return f"{self.plan['programs']}/bin/{name}"

    def run(self, name: str, *words: str, text: str = "") -> str:
        done = subprocess.run(
            [self.program(name), *words], input=text.encode(), capture_output=True, pass_fds=self.inherited
        )
        if done.returncode:
            raise Failed(done.stderr.decode(errors="replace").strip()[-600:])
        return done.stdout.decode(errors="replace")

    def serve(self, name: str, *words: str) -> None:
        """Start the server, and wait until it says that it is ready."""
        self.process = subprocess.Popen(
            [self.program(name), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=self.inherited,
        )
        assert self.process.stdout
        said = b""
        for line in self.process.stdout:
            said += line
            if b"ready to accept connections" in line.lower():
                threading.Thread(target=collections.deque, args=(self.process.stdout, 0), daemon=True).start()
                return
        raise Failed(said.decode(errors="replace").strip()[-600:])

    def stop(self) -> None:
        assert self.process
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def start(self, is_new: bool) -> None:
        raise NotImplementedError

    def rows(self) -> dict[str, str]:
        raise NotImplementedError


class Postgres(Server):
    def start(self, is_new: bool) -> None:
        if is_new:
            small = ["--wal-segsize=1"] if "--wal-segsize" in self.run("initdb", "--help") else []
            self.run(
                "initdb", "-N", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C", *small, "data"
            )
            Path("data/pg_hba.conf").write_text("host all all all trust\n")
        settings = {
            **dict.fromkeys(("fsync", "synchronous_commit", "full_page_writes", "autovacuum"), "off"),
            **dict.fromkeys(("ssl_cert_file", "ssl_key_file"), os.path.abspath("tls.pem")),
            **dict.fromkeys(("timezone", "log_timezone"), "UTC"),
            "ssl": "on",
            "port": self.port,
            "listen_addresses": "*",
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",
            "shared_buffers": "32MB",
            "max_wal_size": "64MB",
        }
        self.serve("postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items()))
        made = [f"CREATE ROLE {self._quoted(name)} SUPERUSER LOGIN;" for name in self._others("users")]
        made += [f"CREATE DATABASE {self._quoted(name)};" for name in self._others("databases")]
        said = self._ask("postgres", "\n".join([*(made if is_new else []), "SELECT txid_current();"]))
        self._first = int(said) % 2**32

    def _others(self, key: str) -> list[str]:
        return [name for name in self.plan[key] if name not in ("postgres", "template0", "template1")]

    @staticmethod
    def _quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def _ask(self, database: str, statements: str) -> str:
        os.environ.update(PGDATABASE=database, PGSSLMODE="disable", PGOPTIONS="-c lock_timeout=2s")
        where = ["-h", "127.0.0.1", "-p", self.port, "-U", "postgres"]
        return self.run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *where, text=statements)

    def rows(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for name in self._ask(
            "postgres", "SELECT datname FROM pg_database WHERE NOT datistemplate"
        ).splitlines():
            lines = self._ask(name, _ROWS.format(first=self._first, most=MOST_ROWS))
            found |= by_label(lines, f"the table {name}.")
        return found


class Redis(Server):
    def start(self, is_new: bool) -> None:
        os.makedirs("data", exist_ok=True)
        plan, pem = self.plan, os.path.abspath("tls.pem")
        words = ["--dir", "data", "--save", "", "--protected-mode", "no"]
        if plan["is_tls"]:
            words += ["--port", "0", "--tls-port", self.port, "--tls-auth-clients", "no"]
            words += ["--tls-cert-file", pem, "--tls-key-file", pem]
        else:
            words += ["--port", self.port]
        if plan["password"]:
            words += ["--requirepass", plan["password"]]
            os.environ["REDISCLI_AUTH"] = plan["password"]
        self.serve("redis-server", *words, "--unixsocket", "../own.sock")  # a whole path may be too long
        for user in set(plan["users"]) - {"default"}:
            self._ask("acl", "setuser", user, "on", "nopass", "~*", "+@all")
            self._ask("acl", "setuser", user, "&*")  # which Redis 6.0 refuses, and does not need

    def _ask(self, *words: str) -> str:
        return self.run("redis-cli", "-s", "own.sock", *words)

    def stop(self) -> None:
        self._ask("save")
        super().stop()

    def rows(self) -> dict[str, str]:
        return by_label(self._ask("eval", _KEYS, "0", str(MOST_ROWS)), "Redis's database ")


def unpack(size: int) -> None:
    with subprocess.Popen(["tar", "-xp", "--no-same-owner"], stdin=subprocess.PIPE) as tar:
        assert tar.stdin
        while size and (chunk := sys.stdin.buffer.read(min(size, _CHUNK))):
            tar.stdin.write(chunk)
            size -= len(chunk)
    if tar.returncode:
        raise Failed("its data could not be unpacked")


def pack() -> None:
    with subprocess.Popen(["tar", "-c", "data"], stdout=subprocess.PIPE) as tar:
        assert tar.stdout
        while chunk := tar.stdout.read(_CHUNK):
            send(data=base64.b64encode(chunk).decode())
    if tar.returncode:
        raise Failed("its data could not be packed")


def main() -> None:
    plan = json.loads(sys.stdin.buffer.readline())
    path = os.environ.get("PATH", os.defpath)
    os.environ.clear()  # the user's PG... variables are for their own server
    os.environ.update(PATH=path, HOME=os.getcwd(), LC_ALL="C", TZ="UTC")
    os.umask(0o077)
    Path("tls.pem").write_text(plan["pem"])
    server = {"postgres": Postgres, "redis": Redis}[plan["kind"]](plan)
    try:
        if plan["size"]:
            unpack(plan["size"])
        server.start(is_new=not plan["size"])
    except (Failed, OSError) as error:
        send(failed=f"{plan['title']}: {error}")
        return
    send(ready=True)
    for line in sys.stdin.buffer:
        try:
            if "rows" in json.loads(line):
                send(rows=server.rows())
            else:
                server.stop()
                pack()
                send(saved=True)
        except Failed as error:
            send(**{"rows": None} if "rows" in json.loads(line) else {"failed": f"{plan['title']}: {error}"})


if __name__ == "__main__":
    main()
    os._exit(0)
