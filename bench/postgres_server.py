"""A PostgreSQL server on loopback, durable and tuned as a user would."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from bench.workspace import BenchmarkError

PROGRAMS = Path(os.environ.get("PAWL_POSTGRES_BIN") or "/usr/lib/postgresql/15/bin")
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "wal_level": "logical",
    "shared_buffers": "1GB",
    "maintenance_work_mem": "256MB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "30min",
    # Or a subscription would wait up to 5 seconds for its worker.
    "wal_retrieve_retry_interval": "20ms",
    # Or it would tidy up after one contestant in the time of the next.
    "autovacuum": "off",
}
PATIENCE_SECONDS = 600

Connection = psycopg.Connection[tuple[Any, ...]]


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"waited in vain for {what}")
        time.sleep(0.01)


@dataclass(frozen=True)
class Database:
    server_url: str
    name: str = "postgres"

    @property
    def url(self) -> str:
        return f"{self.server_url}/{self.name}"

    def connect(self) -> Connection:
        return psycopg.connect(self.url, autocommit=True)

    def run(self, *statements: str) -> None:
        with self.connect() as connection:
            for statement in statements:
                connection.execute(statement.encode())

    def row(self, query: str) -> tuple[Any, ...]:
        with self.connect() as connection:
            return connection.execute(query.encode()).fetchall()[0]

    def wait_until(self, query: str, check: Callable[[], None] = lambda: None) -> None:
        """Polls a query that gives one boolean. `check` raises if waiting has become pointless."""
        with self.connect() as connection:

            def is_true() -> bool:
                check()
                return bool(connection.execute(query.encode()).fetchall()[0][0])

            wait_for(is_true, query)

    def fresh(self, name: str) -> "Database":
        """An empty database on the same server."""
        self.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)", f"CREATE DATABASE {name}")
        return Database(self.server_url, name)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def server(settings: Mapping[str, str] = {}) -> Iterator[Database]:
    """Its files are under /var/tmp, which is on a disk and which the user `postgres` can reach."""
    with tempfile.TemporaryDirectory(prefix="pawl-bench-", dir="/var/tmp") as name:
        folder, password, port = Path(name), secrets.token_hex(16), free_port()
        (folder / "password").write_text(password)
        (folder / "password").chmod(0o644)
        options: dict[str, Any] = {"cwd": folder, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "postgres", "postgres")
            options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        initdb = "--pgdata=data --username=postgres --pwfile=password --auth=password"
        initdb += " --locale=C --encoding=UTF8"
        command = [str(PROGRAMS / "postgres"), "-D", "data", f"--port={port}"]
        command += [f"--{setting}={value}" for setting, value in {**SETTINGS, **settings}.items()]
        database = Database(f"postgresql://postgres:{password}@127.0.0.1:{port}")

        def accepts() -> bool:
            if process.poll() is not None:
                raise BenchmarkError(f"PostgreSQL ended:\n{(folder / 'log').read_text()}")
            try:
                return bool(database.row("SELECT 1"))
            except psycopg.OperationalError:
                return False

        with (folder / "log").open("wb") as log:
            subprocess.run(
                [PROGRAMS / "initdb", *initdb.split()], stdout=log, check=True, **options
            )
            with subprocess.Popen(command, stdout=log, **options) as process:
                try:
                    wait_for(accepts, "PostgreSQL to start")
                    yield database
                finally:
                    process.send_signal(signal.SIGQUIT)
