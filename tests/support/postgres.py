"""A real PostgreSQL 15 on loopback, with the C collation and UTC, as the source of truth."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import psycopg

from support.pawl import wait_for

PROGRAMS = Path(os.environ.get("PAWL_POSTGRES_BIN") or "/usr/lib/postgresql/15/bin")
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "timezone": "UTC",
    "fsync": "off",
    "jit": "off",
}


class Database:
    """A connection in autocommit mode. Errors are raised as psycopg.Error."""

    def __init__(self, url: str, connection: psycopg.Connection[Any]) -> None:
        self.url = url
        self.connection = connection

    def execute(self, sql: str) -> psycopg.Cursor[Any]:
        """Runs one or more statements, exactly as written."""
        return self.connection.execute(sql.encode())

    def copy_csv(self, query: str, header: bool = True) -> str:
        """What `pawl query --format csv` must print for the same query."""
        statement = f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER {header})"
        with self.connection.cursor().copy(statement.encode()) as copy:
            return b"".join(bytes(block) for block in copy).decode()

    def load_csv(self, table: str, text: str, header: bool = True) -> None:
        statement = f"COPY {table} FROM STDIN (FORMAT csv, HEADER {header})"
        with self.connection.cursor().copy(statement.encode()) as copy:
            copy.write(text)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


class Server:
    """Runs from entering to leaving, in a temporary folder."""

    def __init__(self) -> None:
        assert (PROGRAMS / "postgres").is_file(), (
            f"no PostgreSQL in {PROGRAMS}: install postgresql-15, or set PAWL_POSTGRES_BIN"
        )
        self._password = secrets.token_hex(16)
        self._port = free_port()
        self._databases = 0

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pawl-pg-")))
            self._start(folder, cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start(self, folder: Path, cleanup: ExitStack) -> None:
        options: dict[str, Any] = {"cwd": folder, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "postgres", "postgres")
            options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        (folder / "password").write_text(self._password)
        (folder / "password").chmod(0o644)
        log = folder / "log"
        options["stdout"] = cleanup.enter_context(log.open("ab"))

        initdb = "--pgdata=data --username=postgres --pwfile=password --auth=password"
        initdb += " --locale=C --encoding=UTF8 --no-sync"
        made = subprocess.run([PROGRAMS / "initdb", *initdb.split()], check=False, **options)
        assert made.returncode == 0, log.read_text()

        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        server = subprocess.Popen(
            [PROGRAMS / "postgres", "-D", "data", f"--port={self._port}", *settings], **options
        )
        cleanup.callback(server.wait)
        cleanup.callback(server.send_signal, signal.SIGQUIT)

        def accepts() -> bool:
            assert server.poll() is None, log.read_text()
            try:
                with self._connect("postgres") as connection:
                    assert connection.info.server_version // 10000 == 15, "not PostgreSQL 15"
            except psycopg.OperationalError:
                return False
            return True

        wait_for(accepts, log.read_text)

    def url(self, database: str) -> str:
        return f"postgresql://postgres:{self._password}@127.0.0.1:{self._port}/{database}"

    def _connect(self, database: str) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(database), autocommit=True, prepare_threshold=None)

    @contextmanager
    def database(self) -> Iterator[Database]:
        self._databases += 1
        name = f"test_{self._databases}"
        with self._connect("postgres") as admin:
            admin.execute(f"CREATE DATABASE {name}".encode())
            try:
                with self._connect(name) as connection:
                    yield Database(self.url(name), connection)
            finally:
                admin.execute(f"DROP DATABASE {name} WITH (FORCE)".encode())
