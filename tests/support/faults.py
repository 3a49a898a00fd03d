"""Makes the disk fail under a state directory, through tests/native/faults.c."""

import ctypes
import mmap
import os

from support.pawl import BINARY, Pawl

FOREVER = 2**62


class Orders(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("code", "first", "last", "counted", "failed")),
        ("pattern", ctypes.c_char * 64),
        ("folder", ctypes.c_char * 4096),
    )


class Faults:
    """Applies to the commands that are given `env=faults.env`."""

    def __init__(self, pawl: Pawl) -> None:
        path = pawl.write("faults", bytes(ctypes.sizeof(Orders)))
        with path.open("r+b") as file:
            self._orders = Orders.from_buffer(mmap.mmap(file.fileno(), 0))
        self._orders.folder = bytes(pawl.state)
        self._journal = pawl.write("faults.journal", "")
        self.env = {
            "LD_PRELOAD": str(BINARY.with_name("libfaults.so")),
            "PAWL_FAULTS": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def arm(self, code: int, after: int = 0, times: int = FOREVER, only: str = "*") -> None:
        """Of the operations that match the glob `only`, lets `after` pass and fails `times`."""
        self.clear()
        self._journal.write_text("")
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
        return self._journal.read_text()

    def failed(self) -> list[str]:
        lines = self.journal().splitlines()
        return [line.removeprefix("failed ") for line in lines if line.startswith("failed ")]
