"""Real PostgreSQL servers on loopback, with the C collation and UTC."""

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
NEWEST_PROGRAMS = Path(os.environ.get("PAWL_NEWEST_POSTGRES") or "/var/tmp/pawl-postgres") / "bin"
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "timezone": "UTC",
    "fsync": "off",
    "jit": "off",
    "wal_level": "logical",
    "max_replication_slots": "32",
    "max_wal_senders": "32",
}


def connect(url: str) -> psycopg.Connection[Any]:
    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


class Database:
    """A connection in autocommit mode. Errors are raised as psycopg.Error."""

    def __init__(self, url: str, connection: psycopg.Connection[Any]) -> None:
        self.url = url
        self.connection = connection

    def reconnect(self) -> None:
        self.connection.close()
        self.connection = connect(self.url)

    def value(self, sql: str) -> Any:
        """The first value of the first row."""
        return self.execute(sql).fetchall()[0][0]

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
    """Runs from entering to leaving, in a temporary folder. It is PostgreSQL 15, or the newest."""

    def __init__(self, newest: bool = False, **settings: str) -> None:
        self.programs = NEWEST_PROGRAMS if newest else PROGRAMS
        assert (self.programs / "postgres").is_file(), (
            f"no PostgreSQL in {self.programs}: `make test` installs it"
        )
        self.password = secrets.token_hex(16)
        self.settings = SETTINGS | settings
        self._newest = newest
        self._port = free_port()
        self._databases = 0
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.folder = Path(
                cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pawl-pg-"))
            )
            self._initialize(cleanup)
            cleanup.callback(self.stop, crash=True)
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _initialize(self, cleanup: ExitStack) -> None:
        self._options: dict[str, Any] = {"cwd": self.folder, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "postgres", "postgres")
            self._options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        self.log = self.folder / "log"
        self._options["stdout"] = cleanup.enter_context(self.log.open("ab"))

        initdb = "--pgdata=data --username=postgres --pwfile=password --auth=password"
        initdb += " --locale=C --encoding=UTF8 --no-sync"
        command = [str(self.programs / "initdb"), *initdb.split()]
        made = subprocess.run(command, check=False, **self._options)
        assert made.returncode == 0, self.log.read_text()

    def start(self) -> None:
        """Starts on the same port each time, with the settings as they are now."""
        command = [str(self.programs / "postgres"), "-D", "data", f"--port={self._port}"]
        command += [f"--{name}={value}" for name, value in self.settings.items()]
        self._process = process = subprocess.Popen(command, **self._options)

        def accepts() -> bool:
            assert process.poll() is None, self.log.read_text()
            try:
                with connect(self.url("postgres")) as connection:
                    release = connection.info.server_version // 10000
            except psycopg.OperationalError:
                return False
            assert release > 15 if self._newest else release == 15, f"PostgreSQL {release}"
            return True

        wait_for(accepts, self.log.read_text)

    def stop(self, crash: bool = False) -> None:
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
        self._process = None

    def copy_data(self, backup: str) -> None:
        """Replaces the stopped server's data by a copy of another folder beside it."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        subprocess.run(["cp", "-a", backup, "data"], check=True, **self._options)

    def url(self, database: str) -> str:
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self._port}/{database}"

    @contextmanager
    def database(self) -> Iterator[Database]:
        """A new database, which goes afterwards with its replication slots."""
        self._databases += 1
        name = f"test_{self._databases}"
        with connect(self.url("postgres")) as admin:
            admin.execute(f"CREATE DATABASE {name}".encode())
        database = Database(self.url(name), connect(self.url(name)))
        try:
            yield database
        finally:
            database.connection.close()
            if self._process:
                self._drop(name)

    def _drop(self, name: str) -> None:
        """A slot that is in use keeps its database, so the sessions end first."""
        with connect(self.url("postgres")) as admin:
            admin.execute("SET synchronous_commit = local")
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false".encode())
            admin.execute(
                "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots"
                " WHERE database = %s",
                [name],
            )
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)".encode())
