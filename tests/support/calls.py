"""An HTTP service on loopback that counts what it is asked, and pipelines that call it."""

import datetime
import json
import select
import socket
import ssl
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

from support.pawl import BINARY, DEADLINE_SECONDS, Pawl, Status

LIBRARY = BINARY.with_name("call_handlers.so")
MIB = 2**20


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]  # by their names in lower case
    body: bytes
    connection: int
    at_seconds: float

    @property
    def key(self) -> str:
        return self.headers["idempotency-key"]

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def is_from_sql(self) -> bool:
        return self.body.startswith(b"{")

    @property
    def text(self) -> str:
        """The argument `x` of a call from SQL, or the request of a handler."""
        return self.json["x"] if self.is_from_sql else self.body.decode()


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    delay_seconds: float = 0
    is_lost: bool = False  # the connection is closed in its place
    has_length: bool = True  # or else it ends with the connection


def as_json(value: Any, **options: Any) -> Reply:
    return Reply(body=json.dumps(value).encode(), **options)


def as_text(request: Request, text: str, **options: Any) -> Reply:
    """A reply that the caller reads as that text."""
    return as_json(text, **options) if request.is_from_sql else Reply(body=text.encode(), **options)


def shout(request: Request, **options: Any) -> Reply:
    return as_text(request, request.text.upper(), **options)


def in_turn(*replies: Reply) -> Callable[[Request], Reply]:
    """Gives each call those replies first, and then shouts."""
    left = defaultdict(lambda: list(replies))
    return lambda request: left[request.key].pop(0) if left[request.key] else shout(request)


def make_certificate(folder: Path, name: str = "IP:127.0.0.1") -> Path:
    """A certificate that signs itself. Its key is beside it."""
    path = folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-out", str(path), "-keyout", str(path.with_suffix(".key"))]
    subprocess.run(
        [*command.split(), "-addext", f"subjectAltName={name}", *files],
        check=True,
        capture_output=True,
    )
    return path


class Hold:
    """Keeps back the replies to some calls. The calls have taken effect all the same."""

    def __init__(self, service: "Service", matches: Callable[[Request], object]) -> None:
        self.service, self.matches = service, matches
        self.requests: list[Request] = []
        self.released = threading.Event()

    def wait(self, count: int = 1) -> None:
        self.service.wait_until(lambda: len(self.requests) >= count)

    def release(self) -> None:
        self.released.set()


class Service:
    """A POST is a call, and takes effect each time that `answer` gives it a 2xx: the service
    ignores idempotency keys, so that repeats show. A GET is a question to the reconciler."""

    def __init__(self, certificate: Path | None = None) -> None:
        self.answer: Callable[[Request], Reply] = shout
        self.reconcile: Callable[[Request], Reply] = self.look_up
        self.requests: list[Request] = []
        self.inquiries: list[Request] = []
        self.effects: dict[str, list[Reply]] = defaultdict(list)  # by key
        self.most_at_once = 0
        self._at_once = 0
        self._denied: set[str] = set()
        self._holds: list[Hold] = []
        self._open: set[socket.socket] = set()
        self._peers: list[tuple[str, int]] = []
        self._changed = threading.Condition()
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self.address = self._listener.getsockname()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.address[1]}"
        self._acceptor = threading.Thread(target=self._accept)

    def __enter__(self) -> Self:
        """Until then, its port refuses connections."""
        self._listener.listen(1024)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        with self._changed:
            self.answer = lambda _: Reply(503)
            for hold in self._holds:
                hold.release()
            for connection in self._open:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self.wait_until(lambda: not self._open)

    # For tests

    def function(
        self, signature: str = "f(x text)", returns: str = "text", reconciled=False, **settings: Any
    ) -> str:
        """The statement for a function whose path is its name."""
        name = signature.partition("(")[0]
        if reconciled:
            settings["reconcile_url"] = f"{self.url}/{name}/outcome"
        clauses = "".join(f" SET \"{setting}\" = '{value}'" for setting, value in settings.items())
        return f"""CREATE FUNCTION {signature} RETURNS {returns} LANGUAGE http
            AS '{self.url}/{name}'{clauses};\n"""

    def hold(self, *texts: str, where: Callable[[Request], object] = lambda _: True) -> Hold:
        """Holds the calls with those texts, or without any, all."""
        hold = Hold(self, lambda request: (not texts or request.text in texts) and where(request))
        with self._changed:
            self._holds = [*(old for old in self._holds if not old.released.is_set()), hold]
        return hold

    def texts(self) -> list[str]:
        return sorted(request.text for request in self.requests)

    def keys(self, text: str) -> list[str]:
        return [request.key for request in self.requests if request.text == text]

    def look_up(self, inquiry: Request) -> Reply:
        if inquiry.key in self.effects:
            return Reply(body=self.effects[inquiry.key][0].body)
        self._denied.add(inquiry.key)
        return Reply(404)

    def wait_until(self, condition: Callable[[], object]) -> None:
        with self._changed:
            is_met = self._changed.wait_for(condition, DEADLINE_SECONDS)
        assert is_met, f"waited in vain, after {len(self.requests)}: {self.requests[-3:]!r:.2000}"

    def wait_for_requests(self, count: int) -> None:
        self.wait_until(lambda: len(self.requests) >= count)

    def drain(self) -> None:
        """Once a process has ended and no hold is left, waits until all that it sent is counted."""
        known = len(self._peers)
        with socket.create_connection(self.address) as last:
            self.wait_until(lambda: last.getsockname() in self._peers[known:])
        self.wait_until(lambda: not self._open)

    # Serving

    def _accept(self) -> None:
        while True:
            try:
                connection, peer = self._listener.accept()
            except OSError:
                return
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._changed:
                self._open.add(connection)
                self._peers.append(peer)
                self._changed.notify_all()
            threading.Thread(target=self._serve, args=(connection, len(self._peers))).start()

    def _serve(self, connection: socket.socket, number: int) -> None:
        try:
            with suppress(OSError), self._secure(connection.dup()) as stream:
                self._converse(stream, number)
        finally:
            with self._changed:
                connection.close()
                self._open.remove(connection)
                self._changed.notify_all()

    def _secure(self, connection: socket.socket) -> socket.socket:
        return self._tls.wrap_socket(connection, server_side=True) if self._tls else connection

    def _converse(self, stream: socket.socket, number: int) -> None:
        with stream.makefile("rb") as incoming:
            while request := read_request(incoming, number):
                is_call = request.method == "POST"
                reply = self._take_call(request, stream) if is_call else self._take_inquiry(request)
                if reply.is_lost:
                    return
                stream.sendall(head_of(reply) + reply.body)
                if not reply.has_length:
                    return

    def _take_inquiry(self, inquiry: Request) -> Reply:
        with self._changed:
            self.inquiries.append(inquiry)
            self._changed.notify_all()
            return self.reconcile(inquiry)

    def _take_call(self, request: Request, stream: socket.socket) -> Reply:
        with self._changed:
            # The reconciler has promised that what was on its way then will never take effect.
            if request.key in self._denied and has_hung_up(stream):
                return Reply(is_lost=True)
            reply = self.answer(request)
            self.requests.append(request)
            if 200 <= reply.status < 300:
                self.effects[request.key].append(reply)
            holds = [hold for hold in self._holds if hold.matches(request)]
            for hold in holds:
                hold.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            self._changed.notify_all()
        for hold in holds:
            hold.released.wait()
        time.sleep(reply.delay_seconds)
        with self._changed:
            self._at_once -= 1
        return reply


def read_request(incoming: IO[bytes], connection: int) -> Request | None:
    """None if the connection ends before a whole one has come."""
    lines = []
    while (line := incoming.readline()) != b"\r\n":
        if not line:
            return None
        lines.append(line.decode().removesuffix("\r\n"))
    method, path, _ = lines[0].split(" ")
    headers = {
        name.lower(): value.strip() for name, value in (line.split(":", 1) for line in lines[1:])
    }
    assert len(headers) == len(lines) - 1, f"a header came twice: {lines}"
    size = int(headers.get("content-length", 0))
    if len(body := incoming.read(size)) < size:
        return None
    return Request(method, path, headers, body, connection, time.monotonic())


def head_of(reply: Reply) -> bytes:
    ending = {"Content-Length": len(reply.body)} if reply.has_length else {"Connection": "close"}
    headers = "".join(f"{name}: {value}\r\n" for name, value in (reply.headers | ending).items())
    return f"HTTP/1.1 {reply.status} Scripted\r\n{headers}\r\n".encode()


def has_hung_up(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLRDHUP)
    return bool(poller.poll(0))


# Pipelines that call from SQL

SOURCE = "CREATE TABLE t (id int, x text) WITH (connector = 'file', path = 't.jsonl');\n"
VIEW = "CREATE MATERIALIZED VIEW v AS SELECT id, f(x) AS y FROM t;\n"
RESULTS = "SELECT y FROM v ORDER BY id"


def add_rows(pawl: Pawl, rows: Iterable[dict[str, Any]], file: str = "t.jsonl") -> None:
    pawl.append(file, "".join(json.dumps(row) + "\n" for row in rows))


def add_texts(pawl: Pawl, *texts: str | None, first_id: int = 0) -> None:
    add_rows(pawl, ({"id": number, "x": text} for number, text in enumerate(texts, first_id)))


def results(pawl: Pawl) -> list[str]:
    return [result for (result,) in pawl.query(RESULTS)]


def wait_for_results(pawl: Pawl, *expected: str) -> None:
    pawl.wait_for_rows(RESULTS, [(result,) for result in expected])


# Pipelines that call from the handler in tests/native/call_handlers.c

ORDERS = """CREATE TABLE t (k text, orders text, at timestamptz)
    WITH (connector = 'file', path = 't.jsonl', event_time = 'at');\n"""


def handler(name: str = "said", source: str = "t", options: str = "") -> str:
    return f"""CREATE TABLE {name} (k text, said text) WITH (handler = 'obey',
        input = '{source}', key = 'k', library = '{LIBRARY}' {options});\n"""


def order(key: str, orders: str, second: int = 0) -> dict[str, Any]:
    at = datetime.datetime.fromtimestamp(second, datetime.UTC)
    return {"k": key, "orders": orders, "at": at.isoformat()}


def add_orders(pawl: Pawl, *orders: tuple[str, str] | tuple[str, str, int]) -> None:
    add_rows(pawl, (order(*parts) for parts in orders))


def said(pawl: Pawl, table: str = "said") -> dict[str, list[str]]:
    by_key = defaultdict(list)
    for key, words in pawl.query(f"SELECT * FROM {table}"):
        by_key[key].append(words)
    return dict(by_key)


def wait_for_said(pawl: Pawl, expected: dict[str, list[str]], table: str = "said") -> None:
    count = sum(map(len, expected.values()))
    pawl.wait_for_rows(f"SELECT count(*) >= {count} FROM {table}", [("t",)])
    assert said(pawl, table) == expected


# Status


def wait_for_calls(pawl: Pawl, **counts: int) -> Status:
    return pawl.wait_until(lambda now: counts.items() <= now["calls"].items())


def wait_for_checkpoint(pawl: Pawl) -> Status:
    """Waits until a checkpoint holds all of t.jsonl."""
    size = (pawl.folder / "t.jsonl").stat().st_size
    return pawl.wait_until(
        lambda now: [split["committed"] for split in now["sources"][0]["splits"]] == [size]
    )


def problems(status: Status) -> str:
    return "\n".join(f"{problem['message']}\n{problem['hint']}" for problem in status["problems"])
