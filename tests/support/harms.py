"""What a disk or a careless hand does to one file or folder."""

import random
import re
import shutil
import struct
from collections.abc import Callable
from pathlib import Path

Harm = Callable[[Path, random.Random], str]  # says what it did


def flip_at(at: int, mask: int) -> Harm:
    def flip_byte(path: Path, _: random.Random) -> str:
        contents = bytearray(path.read_bytes())
        contents[at] ^= mask
        path.write_bytes(contents)
        return f"byte {at} of {len(contents)} ^ {mask:#x}"

    return flip_byte


def flip(path: Path, draw: random.Random) -> str:
    """Headers and footers are small and decide much, so they get a larger share."""
    places = range(path.stat().st_size)
    at = draw.choice(draw.choice([places, places, places[:64], places[-64:]]))
    return flip_at(at, draw.choice([1 << draw.randrange(8), 0xFF]))(path, draw)


def cut_to(path: Path, size: int) -> str:
    contents = path.read_bytes()
    path.write_bytes(contents[:size])
    return f"cut from {len(contents)} to {size}"


def cut(path: Path, draw: random.Random) -> str:
    return cut_to(path, draw.randrange(path.stat().st_size))


def cut_all(path: Path, _: random.Random) -> str:
    return cut_to(path, 0)


def record_starts(path: Path) -> list[int]:
    """Of a segment of one of Pawl's logs, or of RocksDB's MANIFEST. Other files have none."""
    contents = path.read_bytes()
    if contents.startswith(b"PAWL-LOG"):
        at, header = 36, struct.Struct("<24xQ")
    elif path.name.startswith("MANIFEST"):
        at, header = 0, struct.Struct("<4xHx")
    else:
        return []
    starts = []
    while at + header.size <= len(contents):
        starts.append(at)
        at += header.size + header.unpack_from(contents, at)[0]
    return starts


def cut_records(path: Path, draw: random.Random) -> str:
    return cut_to(path, draw.choice(record_starts(path)))


def cut_last_record(path: Path, _: random.Random) -> str:
    return cut_to(path, record_starts(path)[-1])


def remove(path: Path, _: random.Random) -> str:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    return "removed"


def empty(path: Path, _: random.Random) -> str:
    shutil.rmtree(path)
    path.mkdir()
    return "emptied"


def harms_for(path: Path) -> list[Harm]:
    if path.is_dir():
        return [remove, empty]
    if not path.stat().st_size:
        return [remove]
    at_boundaries = [cut_records, cut_last_record] if record_starts(path) else []
    return [flip, flip, cut, cut_all, remove, *at_boundaries]


def kind_of(name: str) -> str:
    """A path in a state directory, without the numbers in it."""
    return re.sub(r"[0-9a-f]{16}|\d+", "N", name)
