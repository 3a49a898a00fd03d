"""Makes the disk fail under a state directory, through tests/native/faults."""

import ctypes
import mmap
import os
import struct
import threading
from dataclasses import dataclass
from pathlib import Path

from support.pawl import BINARY, Pawl

FOREVER = 2**62
# What `arm` takes in place of an errno.
KILL = -1  # the process dies just before the operation
SHORT = -2  # a write takes half of its bytes, and says so

KINDS = ("create", "mkdir", "link", "rename", "remove", "write", "truncate", "sync")
ENTRY = struct.Struct("6q")


class Orders(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("code", "first", "last", "counted", "failed")),
        *((name, ctypes.c_int64) for name in ("begun_bytes", "done_bytes")),
        *((name, ctypes.c_int64) for name in ("keeps_bytes", "are_apart")),
        ("pattern", ctypes.c_char * 64),
        ("entries", ctypes.c_char * 256),
        ("folder", ctypes.c_char * 4096),
    )


@dataclass(frozen=True)
class Operation:
    kind: str
    path: str
    source: str = ""  # of a link or a rename
    offset: int = 0  # of a write, or the size after a truncation
    data: bytes = b""  # what was written, or the call stack of a sync
    code: int = 0  # the fault that it met

    def __str__(self) -> str:
        return f"{'failed' if self.code else 'ok'} {self.kind} {self.path}"


class Faults:
    """Applies to the commands that are given `env=faults.env`."""

    def __init__(self, pawl: Pawl) -> None:
        path = pawl.write("faults", bytes(ctypes.sizeof(Orders)))
        with path.open("r+b") as file:
            self._orders = Orders.from_buffer(mmap.mmap(file.fileno(), 0))
        self._watch(pawl.state, "*")
        self._journal = pawl.write("faults.journal", "")
        self._reading = threading.Lock()
        self._forget()
        self.env = {
            "LD_PRELOAD": str(BINARY.with_name("libfaults.so")),
            "PAWL_FAULTS": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def _watch(self, folder: Path, *entries: str) -> None:
        self._orders.folder = bytes(folder.resolve())
        self._orders.entries = f"@({'|'.join(entries)})".encode()

    def _forget(self) -> None:
        self._orders.begun_bytes = self._orders.done_bytes = 0
        self._operations: list[Operation] = []
        self._read_bytes = self._armed_at = 0

    def _read_journal(self) -> list[Operation]:
        if self._orders.done_bytes == self._read_bytes:
            return self._operations
        with self._reading, self._journal.open("rb") as file:
            end = self._orders.done_bytes
            file.seek(self._read_bytes)
            while file.tell() < end:
                kind, code, offset, *sizes = ENTRY.unpack(file.read(ENTRY.size))
                path, source, data = map(file.read, sizes)
                self._operations.append(
                    Operation(KINDS[kind], path.decode(), source.decode(), offset, data, code)
                )
            self._read_bytes = end
        return self._operations

    def arm(self, code: int, after: int = 0, times: int = FOREVER, only: str = "*") -> None:
        """Of the operations that match the glob `only`, lets `after` pass and fails `times`."""
        self.clear()
        self._armed_at = len(self._read_journal())
        orders = self._orders
        orders.first, orders.last, orders.counted, orders.failed = after, after + times - 1, 0, 0
        orders.pattern = only.encode()
        orders.code = code

    def clear(self) -> None:
        self._orders.code = 0

    @property
    def count(self) -> int:
        """How many operations have failed since `arm`."""
        return int(self._orders.failed)

    def journal(self) -> str:
        """A line for each operation since `arm`, such as "ok sync checkpoint.new"."""
        return "".join(f"{operation}\n" for operation in self._read_journal()[self._armed_at :])

    def failed(self) -> list[str]:
        lines = self.journal().splitlines()
        return [line.removeprefix("failed ") for line in lines if line.startswith("failed ")]
