"""What a power cut can leave of some files, given the operations that made them.

The model promises no more than POSIX does:

- A file's sync makes its bytes and size durable, and not its name. Until then each sector of each
  write may be lost by itself, and where the file grew it may hold zeros or junk.
- The writes that were waiting when a sync failed can be lost for good, whatever is synced later.
- A folder's sync makes its entries durable. Until then each change to them may be lost by itself,
  except that a rename is all or nothing, that the changes to one name keep their order, and that
  a folder is emptied before it is removed.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from support.faults import Operation

SECTOR_BYTES = 512
ROOT = 0

Node = int  # a file or folder, whatever its names are
Entry = tuple[Node, str]  # a folder, and a name in it


@dataclass
class Image:
    """The files on a disk. Two names of one file have the same `bytearray`."""

    files: dict[str, bytearray | None]  # by path, with None for a folder, and parents first
    story: str = ""


@dataclass(frozen=True)
class Change:
    """What one operation did: to entries, or else to the bytes of a file."""

    moment: int
    operation: Operation
    entries: dict[Entry, Node | None] = field(default_factory=dict)
    file: Node | None = None
    needs: frozenset[int] = frozenset()  # the moments of the changes that it cannot overtake


def put(contents: bytearray, offset: int, data: bytes) -> None:
    contents.extend(bytes(max(offset - len(contents), 0)))
    contents[offset : offset + len(data)] = data


def apply(contents: bytearray, operation: Operation) -> None:
    put(contents, operation.offset, operation.data)
    if operation.kind == "truncate":
        del contents[operation.offset :]


def apply_torn(contents: bytearray, write: Operation, chance: random.Random) -> None:
    """Leaves the start of the write, or some of its sectors."""
    end = write.offset + len(write.data)
    edges = range(write.offset - write.offset % SECTOR_BYTES, end, SECTOR_BYTES)
    sectors = [(max(edge, write.offset), min(edge + SECTOR_BYTES, end)) for edge in edges]
    if chance.random() < 0.3:
        # The size may stop anywhere, but what is overwritten changes by whole sectors.
        stop = chance.randint(write.offset, end)
        stop -= stop % SECTOR_BYTES if stop < len(contents) else 0
        kept = [(write.offset, max(stop, write.offset))]
    else:
        grown = max(end - max(len(contents), write.offset), 0)
        put(contents, end - grown, chance.choice([bytes, chance.randbytes])(grown))
        kept = [sector for sector in sectors if chance.random() < 0.5]
    for start, stop in kept:
        put(contents, start, write.data[start - write.offset : stop - write.offset])


class Moment:
    """The files after some operations, with the changes that are not durable yet."""

    def __init__(self, start: Image) -> None:
        self.number = 0
        self.unsynced: dict[int, Change] = {}  # by their moments
        self._changes: list[Change] = []
        self._waiting: dict[Node, list[int]] = defaultdict(list)  # for the node's next sync
        self._first_entries: dict[Entry, Node | None] = {}
        self._first_bytes: dict[Node, bytes] = {}
        self._entries = self._first_entries
        self._last_changes: dict[Entry, int] = {}
        self._nodes = ROOT
        nodes: dict[int, Node] = {}
        for path, contents in start.files.items():
            node = None if contents is None else nodes.get(id(contents))
            nodes[id(contents)] = self._entries[self._entry(path)] = node or self._add(contents)
        self._entries = dict(self._first_entries)

    def _add(self, contents: bytes | bytearray | None) -> Node:
        self._nodes += 1
        if contents is not None:
            self._first_bytes[self._nodes] = bytes(contents)
        return self._nodes

    def _entry(self, path: str) -> Entry:
        assert not path.startswith("/"), f"a file moved between the disk and {path}"
        folder, _, name = path.rpartition("/")
        node = self._find(folder)
        assert node is not None, f"{folder} was made behind the journal's back"
        return node, name

    def _find(self, path: str) -> Node | None:
        node: Node | None = ROOT
        for name in path.split("/") if path not in ("", ".") else ():
            node = None if node is None else self._entries.get((node, name))
        return node

    def _with_needs(self, moments: Collection[int]) -> set[int]:
        found: set[int] = set()
        while moments := {moment for moment in moments if moment in self.unsynced} - found:
            found |= moments
            moments = [need for moment in moments for need in self.unsynced[moment].needs]
        return found

    def covered_by(self, operation: Operation) -> set[int]:
        """The changes that it would make durable, if it came next."""
        node = self._find(operation.path)
        if operation.kind != "sync" or operation.code or node is None:
            return set()
        return self._with_needs(self._waiting[node])

    def _sync(self, sync: Operation) -> None:
        for moment in self.covered_by(sync):
            del self.unsynced[moment]
        if (node := self._find(sync.path)) is not None:
            self._waiting[node] = [
                moment
                for moment in self._waiting[node]
                if moment in self.unsynced and self.unsynced[moment].operation.kind != "write"
            ]

    def _change_entries(self, operation: Operation) -> Change:
        entry = self._entry(operation.path)
        entries: dict[Entry, Node | None] = {entry: None}
        if operation.kind in ("create", "mkdir"):
            entries[entry] = self._add(b"" if operation.kind == "create" else None)
        elif operation.source:
            entries[entry] = self._find(operation.source)
        if operation.kind == "rename":
            entries[self._entry(operation.source)] = None
        needs = {self._last_changes[entry] for entry in entries if entry in self._last_changes}
        removed = self._entries.get(entry)
        if removed not in self._first_bytes:
            needs |= {at for (folder, _), at in self._last_changes.items() if folder == removed}
        self._entries.update(entries)
        self._last_changes.update(dict.fromkeys(entries, self.number))
        return Change(self.number, operation, entries, needs=frozenset(needs))

    def advance(self, operation: Operation, is_ignored: bool = False) -> None:
        change = None
        if is_ignored or (operation.code and operation.kind not in ("write", "sync")):
            pass
        elif operation.kind == "sync":
            self._sync(operation)
        elif operation.kind not in ("write", "truncate"):
            change = self._change_entries(operation)
        elif file := self._find(operation.path):  # or else it has been removed
            change = Change(self.number, operation, file=file)
        if change:
            self._changes.append(change)
            self.unsynced[self.number] = change
            for node in [change.file] if change.file else [folder for folder, _ in change.entries]:
                self._waiting[node].append(self.number)
        self.number += 1

    def _image(self, lost: Collection[int], torn: Collection[int], seed: object) -> Image:
        chance = random.Random(f"tear {seed}")
        entries = dict(self._first_entries)
        contents = {node: bytearray(first) for node, first in self._first_bytes.items()}
        for change in self._changes:
            if change.moment in torn and change.file:
                apply_torn(contents[change.file], change.operation, chance)
            elif change.moment not in lost:
                entries.update(change.entries)
                if change.file:
                    apply(contents[change.file], change.operation)
        children: dict[Node, list[tuple[str, Node]]] = {}
        for (folder, name), node in entries.items():
            children.setdefault(folder, []).extend([(name, node)] if node else [])

        def walk(folder: Node, prefix: str) -> Iterator[tuple[str, bytearray | None]]:
            for name, node in children.get(folder, ()):
                yield prefix + name, contents.get(node)
                yield from walk(node, f"{prefix}{name}/")

        story = [f"a cut at moment {self.number}"]
        for moment in sorted({*lost, *torn}):
            operation = self.unsynced[moment].operation
            verb = "tore" if moment in torn else "lost"
            story.append(f"  {verb} {moment}: {operation.kind} {operation.path}")
        return Image(dict(walk(ROOT, "")), "\n".join(story))

    def without(self, moments: Collection[int] = ()) -> Image:
        """A cut that loses just those of the unsynced changes, and the ones that need them."""
        lost = self.unsynced.keys() & moments
        for moment, change in self.unsynced.items():
            if change.needs & lost:
                lost.add(moment)
        return self._image(lost, (), None)

    def cut(self, seed: object) -> Image:
        """A cut that loses none, a few, many or all of the unsynced changes, and tears some."""
        chance = random.Random(f"cut {seed}")
        entries_rate, bytes_rate = chance.choices([0, 0.2, 0.5, 1], [1, 2, 3, 2], k=2)
        tearing_rate = chance.choice([0, 0.5, 1])
        lost, torn = set(), set()
        for moment, change in self.unsynced.items():
            if change.needs & lost or chance.random() < (
                bytes_rate if change.file else entries_rate
            ):
                is_torn = change.operation.kind == "write" and chance.random() < tearing_rate
                (torn if is_torn else lost).add(moment)
        return self._image(lost, torn, seed)


@dataclass(frozen=True)
class History:
    """Moment N is the time after the first N operations."""

    start: Image
    operations: list[Operation]

    def replay(
        self, ignores: Callable[[Operation], bool] = lambda _: False
    ) -> Iterator[tuple[Moment, Operation | None]]:
        """Gives one `Moment` as it advances, and the operation that comes next."""
        moment = Moment(self.start)
        for operation in self.operations:
            yield moment, operation
            moment.advance(operation, ignores(operation))
        yield moment, None

    def at(self, number: int, ignores: Callable[[Operation], bool] = lambda _: False) -> Moment:
        return next(moment for moment, _ in self.replay(ignores) if moment.number == number)
