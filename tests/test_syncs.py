"""Without the syncs of any one place in the commit path, some power cut breaks a scene."""

import itertools
import re
import subprocess
from errno import EIO
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from support.faults import KILL
from support.pawl import ROOT
from support.scenes import Backup, Calls, Files, FilesElsewhere, FilesPutBack, Sqlite, Views

SYNCERS = ("file_sync", "folder_sync")
LIBRARIES = {"librocksdb", "libsqlite3"}
MOST_CUTS = 24

# A scene, and perhaps a fault at one sync, which its path and a function in its stack pick out.
PLAYS = [
    (Files, None),
    (FilesElsewhere, None),
    (FilesPutBack, None),
    (Backup, None),
    (Views, None),
    (Sqlite, None),
    (Calls, None),
    (Views, (KILL, "state", "directory_commit")),
    (Views, (KILL, "state/tables/*.log", "log_sync")),
    (Views, (KILL, "state/tables/*[0-9]", "log_start_segment")),
    (Files, (KILL, "state/outboxes/*/target", "write_ledger")),
    (Sqlite, (EIO, "out", "libsqlite3")),
]

# These functions sync outside a checkpoint's commit and delivery, and no scene needs that.
OTHERS = {
    "requests_retire",  # a reload or unpark is not done twice
    "sweep_folder",  # a removed table's files stay removed
    "log_writer_open",  # so do segments that no checkpoint covers
    "manifest_remove_others",  # a half switch of CURRENT goes back to the right one
    "outlet_commit",  # a forced reload takes the mark back
}


def syncs_in_source():
    """The function of each line that syncs."""
    found = {}
    for path in (ROOT / "src").rglob("*.c"):
        function = None
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if definition := re.match(r"\w[^(]*?(\w+)\(", line):
                function = definition[1]
            elif re.search(rf"\b({'|'.join(SYNCERS)})\(", line):
                found[f"{path.relative_to(ROOT / 'src')}:{number}"] = function
    return found


@cache
def describe(frame):
    """The function and line that a frame returns to, or else twice the name of its library."""
    offset, program = frame.split(" ", 1)
    if (name := Path(program).name).startswith("lib"):
        return (name.partition(".")[0],) * 2
    command = ["addr2line", "--functions", "--exe", program, hex(int(offset) - 1)]
    function, place = subprocess.check_output(command, text=True).split()[:2]
    return function, place.rpartition("src/")[2]


def callers(sync):
    """From the innermost outwards."""
    frames = map(describe, sync.data.decode().splitlines())
    return (frame for frame in frames if frame[0] not in ("libfaults", "libasan", *SYNCERS))


def place_of(operation):
    return next(callers(operation))[1] if operation.kind == "sync" else None


def play_with_fault(scene, code, pattern, function):
    """One run shows which sync that is, the next meets the fault, and a third goes on."""
    scene.work()
    start = scene.disk.now
    scene.work()
    operations = scene.disk.history().operations[start:]
    syncs = [each for each in operations if each.kind == "sync" and fnmatch(each.path, pattern)]
    number = next(n for n, sync in enumerate(syncs) if function in dict(callers(sync)))
    with scene.stumbling(code, f"sync {pattern}", after=number):
        scene.work()
    scene.work()


def cuts_without(history, place):
    """Cuts that lose what only those syncs would have saved. The likeliest to hurt come first."""
    latest, others = [], []
    mutated = history.replay(lambda operation: place_of(operation) == place)
    for (now, operation), (really, _) in zip(mutated, history.replay(), strict=True):
        exposed = now.unsynced.keys() - really.unsynced.keys()
        if not exposed or (operation and place_of(operation) in (None, place)):
            continue
        saved_next = exposed & now.covered_by(operation) if operation else exposed
        losses = [exposed, *([one] for one in sorted(saved_next) if len(exposed) > 1)]
        cuts = [(now.number, now.without(lost)) for lost in losses]
        (latest if saved_next else others).extend(cuts[::-1])
    in_turn = itertools.chain(*itertools.zip_longest(latest[::-1], others))
    return list(filter(None, in_turn))[:MOST_CUTS]


def is_needed(scene, place):
    for moment, image in cuts_without(scene.history, place):
        scene.go_back(moment, image)
        try:
            scene.check()
        except AssertionError as failure:
            print(f"without {place}, {image.story}\n{str(failure)[-300:]}\n")
            # The same check passes with the sync, so the fault is the missing sync's.
            now = scene.history.at(moment)
            scene.go_back(moment, now.without(now.unsynced))
            scene.check()
            return True
    return False


def test_no_sync_can_be_left_out(pawl):
    source = syncs_in_source()
    unproven = {place for place, function in source.items() if function not in OTHERS} | LIBRARIES
    for number, (kind, fault) in enumerate(PLAYS):
        scene = kind(pawl.another(str(number)))
        if fault:
            play_with_fault(scene, *fault)
        else:
            scene.play()
        for place in sorted(unproven & set(map(place_of, scene.history.operations))):
            if is_needed(scene, place):
                unproven.remove(place)
    assert not unproven
    assert set(source.values()) >= OTHERS
