"""A damaged state directory is reported, and never gives a wrong result or a fresh start."""

import random
import re
import shutil
from collections import defaultdict
from contextlib import ExitStack
from fnmatch import fnmatch

import pytest

from support import churn
from support.calls import Service
from support.harms import (
    cut_all,
    cut_last_record,
    cut_records,
    empty,
    flip,
    flip_at,
    harms_for,
    kind_of,
    remove,
)
from support.orders import PIPELINE, as_lines, expected_tables, random_orders, read_tables
from support.pawl import ROOT, Pawl
from support.specimens import MOMENTS, Specimen, Trial


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    """Gives the specimen of a moment, which it makes at the first use."""
    folder = tmp_path_factory.mktemp("specimens")
    made = {}
    with ExitStack() as cleanup:
        service = cleanup.enter_context(Service())

        def specimen_of(moment):
            if moment not in made:
                pawl = cleanup.enter_context(Pawl(folder / moment))
                made[moment] = Specimen(pawl, service, MOMENTS[moment])
            return made[moment]

        yield specimen_of
    shutil.rmtree(folder)


def test_each_kind_of_file_is_harmed(specimens, seed, rounds):
    """The kinds are those that are found, so a new one takes part by itself."""
    draw = random.Random(seed)
    places = defaultdict(list)
    for moment in MOMENTS:
        for name in specimens(moment).names:
            places[kind_of(name)].append((moment, name))
    for kind in sorted(places) * rounds:
        moment, name = draw.choice(places[kind])
        specimen = specimens(moment)
        harm = draw.choice(harms_for(specimen.kept / "state" / name))
        print(f"at the moment '{moment}'")
        Trial(specimen, name, harm, draw).judge()

    manual = (ROOT / "docs/architecture.md").read_text().partition("## The state directory")[2]
    listed = set(re.findall(r"`(\w+)", " ".join(re.findall(r"^\| `.*? \|", manual, re.M))))
    # These need servers, and have tests of their own below. A socket has no contents.
    # A kill can also leave the draft of a file.
    assert listed - {"spools", "reloads", "slots", "control"} == {
        kind.split("/")[0].removesuffix(".new") for kind in places
    }


@pytest.mark.parametrize(
    ("moment", "pattern", "harm"),
    [
        ("killed", "checkpoint", remove),
        ("killed", "tables/*.log", cut_last_record),
        ("killed", "tables", remove),
        ("killed", "journal", empty),
        ("killed", "store/*.sst", flip_at(-12, 0x40)),
        ("killed", "store/CURRENT", flip_at(-2, 0x40)),
        ("killed", "store/MANIFEST-*", cut_records),
        ("stopped", "unparks/*", cut_all),
        ("delivering", "outboxes/*/target/.pawl-*", flip),
        ("delivered", "outboxes/*/target/file-ledger", remove),
        ("backup", "origin", remove),
        ("backup", "journal/*.log", cut_last_record),
    ],
)
def test_damage_that_is_easy_to_miss(specimens, seed, moment, pattern, harm):
    specimen = specimens(moment)
    name = max(
        (name for name in specimen.names if fnmatch(name, pattern)),
        key=lambda name: (specimen.kept / "state" / name).stat().st_size,
    )
    assert {"verify", "run"} <= set(Trial(specimen, name, harm, random.Random(seed)).judge())


def test_a_rebuilt_sink_gets_over_a_lost_ledger(specimens):
    specimen = specimens("delivered")
    specimen.put_back()
    [ledger] = specimen.pawl.state.glob("outboxes/*/target/file-ledger")
    ledger.unlink()
    assert "--rebuild files" in specimen.pawl.run_once(expect=1).stderr
    shutil.rmtree(specimen.pawl.folder / "out")
    specimen.pawl.run_once("--rebuild", "files")
    assert specimen.delivered()["files"] == list(range(specimen.orders))
    specimen.pawl.verify()


def assert_verify_finds_each_harm(pawl, path, draw):
    """Leaves the file as it was."""
    pawl.verify()
    contents = path.read_bytes()
    for harm in dict.fromkeys(harms_for(path)):
        story = harm(path, draw)
        if path.exists():
            assert str(path) in pawl.command("verify", expect=1).stderr, story
        path.write_bytes(contents)


def test_a_damaged_spool_stops_the_load_until_a_reload(pawl, failpoints, postgres, target, seed):
    draw = random.Random(seed)
    churn.load_half(pawl, failpoints, postgres, target)
    [spool] = pawl.state.glob("spools/*/*/*.log")
    assert_verify_finds_each_harm(pawl, spool, draw)
    story = draw.choice(harms_for(spool))(spool, draw)
    assert str(spool.parent) in pawl.command("verify", expect=1).stderr, story
    assert (
        str(spool.parent.relative_to(pawl.state)) in pawl.command("backup", "copy", expect=1).stderr
    )
    assert str(spool.parent) in pawl.run_once(expect=1).stderr, story

    pawl.command("reload", "items", "--force")
    pawl.run_once()
    churn.assert_exact(pawl, postgres, target)
    pawl.command("reload", "items", "--force")
    [request] = pawl.state.glob("reloads/*")
    assert_verify_finds_each_harm(pawl, request, draw)
    flip(request, draw)
    assert str(request) in pawl.run_once(expect=1).stderr


def test_a_member_without_its_list_of_slots_restores_them(cluster, seed):
    cluster.pipeline(
        cluster.table("t", "k int", partitions=2)
        + cluster.table("counts")
        + "INSERT INTO counts SELECT k, count(*) AS n FROM t GROUP BY k;"
    )
    member = cluster[0]
    cluster.produce("t", [{"k": 1}, {"k": 2}])
    member.run_once()
    slots = member.state / "slots"
    draw = random.Random(seed)
    assert_verify_finds_each_harm(member, slots, draw)
    flip(slots, draw)
    assert str(slots) in member.run_once(expect=1).stderr
    slots.unlink()
    cluster.produce("t", [{"k": 1}])
    member.run_once()
    cluster.wait_for_latest("counts", [{"k": 1, "n": 2}, {"k": 2, "n": 1}])


@pytest.fixture
def orders(pawl):
    orders = random_orders(random.Random(1), 0, 3000, 500)
    pawl.pipeline(PIPELINE)
    for half in (orders[:1500], orders[1500:]):
        pawl.append("orders.jsonl", as_lines(half))
        pawl.run_once()
    return orders


def test_a_torn_tail_of_a_changelog_is_cut(pawl, orders):
    log = pawl.largest_segment()
    log.write_bytes(log.read_bytes() + log.read_bytes()[36:200])
    pawl.verify()
    added = random_orders(random.Random(2), len(orders), 100, 500)
    pawl.append("orders.jsonl", as_lines(added))
    pawl.run_once()
    pawl.verify()
    assert read_tables(pawl) == expected_tables(orders + added)


def test_damage_after_the_checkpoint_is_no_torn_tail_if_it_was_synced(pawl, orders):
    log = pawl.largest_segment()
    checkpointed = log.stat().st_size
    pawl.start("--set", "checkpoint_interval=1h")
    for count in range(len(orders) + 1, len(orders) + 3):
        pawl.append("orders.jsonl", f'{{"id": 0, "account": "new", "cents": {count}}}\n')
        pawl.wait_for_records(count)
    pawl.kill()
    contents = bytearray(log.read_bytes())
    contents[checkpointed + 35] ^= 1
    log.write_bytes(contents)
    assert str(log) in pawl.run_once(expect=1).stderr


@pytest.mark.parametrize("removed", [2, 7], ids=["a part", "all of the checkpoint"])
def test_retention_during_verify_is_no_damage(pawl, failpoints, removed):
    pawl.pipeline("""
        SET checkpoint_interval = '5ms';
        CREATE TABLE t (k int) WITH (connector = 'file', path = 't.csv');
        CREATE MATERIALIZED VIEW v WITH (changelog_retention = '20kB') AS SELECT k FROM t;
    """)
    pawl.write("t.csv", "k\n")
    pawl.start()
    segments = set()

    def add_segment():
        before = pawl.status()["checkpoint"]["id"]
        pawl.append("t.csv", "1\n" * 450)
        pawl.wait_until(lambda now: now["checkpoint"]["id"] > before)
        segments.update(pawl.state.glob("tables/*/*.log"))

    while len(segments) < 4:
        add_segment()
    # The first changelog that verify reads is that of pawl_rejects.
    failpoints.arm("verify_reading", "stop", after=1)
    verify = pawl.spawn("verify")
    failpoints.wait("verify_reading", times=2)
    while sum(not segment.exists() for segment in segments) < removed:
        add_segment()
    failpoints.disarm("verify_reading")
    assert "intact" in verify.wait().stdout
