"""pawl_counter.py as a Bytewax dataflow. It prints what it emits.

For speed, its source reads and parses many lines at once, converts only the account, and cuts the
file into a part for each worker. The count takes all of a key's rows in a batch at once.
"""

# Only the benchmark installs these packages.
# mypy: disable-error-code="import-not-found, misc, call-arg"

import os
from pathlib import Path
from typing import Any

import msgspec
from bytewax import operators
from bytewax.connectors.stdio import StdOutSink
from bytewax.dataflow import Dataflow
from bytewax.inputs import FixedPartitionedSource, StatefulSourcePartition

ORDERS = Path(os.environ["ORDERS"])
PARTS = int(os.environ["PARTS"])
BATCH_BYTES = int(os.environ["BATCH_BYTES"])


class Order(msgspec.Struct, gc=False):
    account: str


class Part(StatefulSourcePartition):
    """The lines that start in a range of bytes."""

    def __init__(self, start: int, end: int, resume_at: int | None) -> None:
        self.file, self.end = ORDERS.open("rb"), end
        self.decode = msgspec.json.Decoder(Order).decode_lines
        if resume_at is not None:
            self.file.seek(resume_at)
        elif start:
            self.file.seek(start - 1)
            self.file.readline()

    def next_batch(self) -> list[tuple[str, Order]]:
        left = self.end - self.file.tell()
        if left <= 0:
            raise StopIteration
        lines = self.file.read(min(left, BATCH_BYTES) - 1) + self.file.readline()
        return [(order.account, order) for order in self.decode(lines)]

    def snapshot(self) -> int:
        return self.file.tell()


class Orders(FixedPartitionedSource):
    def list_parts(self) -> list[str]:
        return [str(part) for part in range(PARTS)]

    def build_part(self, step_id: str, part: str, resume_at: int | None) -> Part:
        size = ORDERS.stat().st_size
        return Part(size * int(part) // PARTS, size * (int(part) + 1) // PARTS, resume_at)


class Count(operators.StatefulBatchLogic):
    def __init__(self, orders: int | None) -> None:
        self.orders = orders or 0

    def on_batch(self, batch: list[Order]) -> tuple[list[int], Any]:
        emitted = []
        for _ in batch:
            self.orders += 1
            if self.orders % 100 == 0:
                emitted.append(self.orders)
        return emitted, self.RETAIN

    def snapshot(self) -> int:
        return self.orders


flow = Dataflow("counter")
hundreds = operators.stateful_batch("count", operators.input("orders", flow, Orders()), Count)
operators.output("hundreds", hundreds, StdOutSink())
