"""What a release stored opens, whole, and what a later one stored is refused by name."""

import ctypes
import json
import shutil
import sqlite3
import struct
import tarfile
from contextlib import closing

import pytest

from stored import FOLDER, connect, current_versions, generations, read_tables
from support.changelog import Follower
from support.harms import kind_of

FIXTURES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*.tar.xz"))
RUNNABLE = [name for name in FIXTURES if "killed" in name or "failed" in name]
NEWEST = [name for name in FIXTURES if name.startswith(f"{generations()[-1].name}/")]


def unpack(pawl, fixture):
    with tarfile.open(FOLDER / fixture) as archive:
        archive.extractall(pawl.folder)
    return json.loads((pawl.folder / "noted.json").read_text())


def test_the_current_versions_have_fixtures():
    assert json.loads((generations()[-1] / "versions.json").read_text()) == current_versions()


@pytest.mark.parametrize("fixture", FIXTURES)
def test_it_opens_with_all_its_rows(pawl, fixture):
    noted = unpack(pawl, fixture)
    pawl.verify()
    assert read_tables(pawl) == noted["tables"]


def delivered(pawl):
    lines = [line for file in pawl.folder.glob("out/[!.]*") for line in file.read_text().split()]
    with closing(sqlite3.connect(pawl.folder / "report.db")) as database:
        return sorted(lines), sorted(database.execute("SELECT * FROM report"))


@pytest.mark.parametrize("fixture", RUNNABLE)
def test_it_goes_on_as_if_it_had_never_stopped(pawl, service, fixture):
    noted = unpack(pawl, fixture)
    whole = pawl.another("whole")
    connect(pawl, service)
    connect(whole, service)
    shutil.copy(pawl.folder / "pipeline.sql", whole.folder)
    whole.run_once()
    every_call = service.texts()
    service.requests.clear()

    for name in ("accounts.csv", "orders/1.jsonl"):
        shutil.copy(whole.folder / name, pawl.folder / name)
    pawl.run_once()
    pawl.verify()
    assert read_tables(pawl) == read_tables(whole) != noted["tables"]
    assert delivered(pawl) == delivered(whole)
    answered = "".join(noted["tables"]["loud"])
    assert service.texts() == [text for text in every_call if text.upper() not in answered]
    Follower(pawl, "totals").assert_equals_table()
    assert pawl.tail("totals", "--after", noted["cursor"]) == pawl.tail("totals")[1:]


def with_next_version(contents):
    """See src/store/envelope.c."""
    magic, version, size = struct.unpack_from("<8sIQ", contents)
    envelope = struct.pack("<8sIQ", magic, version + 1, size) + contents[20 : 20 + size]
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.argtypes, checksum.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    sealed = envelope + struct.pack("<Q", checksum(envelope, len(envelope)))
    return sealed + contents[len(sealed) :], version + 1


@pytest.mark.parametrize("fixture", NEWEST)
def test_a_newer_format_is_refused_by_name(pawl, fixture):
    unpack(pawl, fixture)
    files = [path for path in sorted(pawl.state.rglob("*")) if path.is_file()]
    own = {kind_of(str(path)): path for path in files if path.read_bytes().startswith(b"PAWL")}
    assert len(own) >= 3
    for path in own.values():
        contents = path.read_bytes()
        newer, version = with_next_version(contents)
        path.write_bytes(newer)
        assert f"{path} has format version {version}," in pawl.command("verify", expect=None).stderr
        path.write_bytes(contents)
