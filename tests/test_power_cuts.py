"""After a power cut the state opens, is exact, has kept all its promises and repeats nothing."""

import random
from errno import EIO, ENOSPC

import pytest

from support.faults import KILL, SHORT
from support.pawl import Pawl
from support.scenes import Backup, Calls, Feed, Files, FilesElsewhere, Sqlite, Views

SCENES = [Views, Feed, Files, FilesElsewhere, Sqlite, Calls, Backup]


def check(scene, moment, image):
    print(image.story)
    scene.go_back(moment, image)
    scene.check()


def moments_at_risk(history):
    """A cut just before a sync can leave all that an earlier one can, since the last sync."""
    syncs = [n for n, operation in enumerate(history.operations) if operation.kind == "sync"]
    return [*syncs, len(history.operations)]


@pytest.mark.parametrize("kind", SCENES)
def test_cuts_at_random_moments(pawl, kind, seed, rounds):
    chance = random.Random(seed)
    scene = kind(pawl)
    scene.play()
    moments = moments_at_risk(scene.history)
    for moment in [moments[-1], *chance.choices(moments, k=2 * rounds)]:
        check(scene, moment, scene.history.at(moment).cut(chance.random()))


@pytest.mark.parametrize("kind", SCENES)
def test_each_change_is_lost_by_itself(pawl, kind, seed, rounds):
    """Just before the sync that would have saved it. With enough rounds, this tries them all."""
    scene = kind(pawl)
    scene.play()
    losses = [
        (now.number, lost)
        for now, operation in scene.history.replay()
        if operation
        for lost in sorted(now.covered_by(operation))
    ]
    for moment, lost in random.Random(seed).sample(losses, min(len(losses), 4 * rounds)):
        check(scene, moment, scene.history.at(moment).without([lost]))


@pytest.mark.parametrize("code", [None, KILL, EIO], ids=["alone", "killed", "broken"])
def test_a_new_manifest_is_lost_but_named(pawl, code):
    """An earlier try may have left one that it did not finish."""
    scene = Views(pawl)
    if code:
        scene.work()
        with scene.stumbling(code, "write state/store/MANIFEST-*"):
            scene.work()
        scene.work()
    else:
        scene.play()
    losses = [
        (now.number, lost)
        for now, operation in scene.history.replay()
        if operation and operation.path == "state/store"
        for lost in now.covered_by(operation)
        if "MANIFEST" in now.unsynced[lost].operation.path
    ]
    assert len(losses) >= 3
    for moment, lost in losses:
        check(scene, moment, scene.history.at(moment).without([lost]))


@pytest.mark.parametrize("kind", [Views, Files, Sqlite, Calls])
def test_more_cuts_during_recovery(pawl, kind, seed, rounds):
    chance = random.Random(seed)
    scene = kind(pawl)
    scene.play()
    for moment in chance.choices(moments_at_risk(scene.history), k=rounds):
        image = scene.history.at(moment).cut(chance.random())
        print(image.story)
        scene.go_back(moment, image)
        for _ in range(2):
            with scene.stumbling(KILL, "sync *", after=chance.randrange(15)):
                scene.run()
            print("and then", scene.disk.cut(chance.random()))
        scene.check()


def inherited_cuts(history, moment):
    """Cuts that lose what was unsynced at that moment, each as late as it can still be lost."""
    left = None
    for now, operation in history.replay():
        if now.number == moment:
            left = set(now.unsynced)
        if left and (not operation or left & now.covered_by(operation)):
            yield now.number, now.without(left)
            for single in sorted(left & now.covered_by(operation)) if operation else ():
                yield now.number, now.without([single])
            left -= now.covered_by(operation) if operation else left


def stumble_and_cut(pawl, kind, chance, limit, code, **fault):
    """A run meets the fault, another goes on from there, and then comes a cut."""
    scene = kind(pawl)
    if kind is not Backup and chance.random() < 0.7:
        scene.work()
    with scene.stumbling(code, **fault):
        scene.work()
    print(scene.disk.failed())
    moment = scene.disk.now
    scene.work()
    cuts = list(inherited_cuts(scene.history, moment))
    for at in chance.choices([at for at in moments_at_risk(scene.history) if at >= moment], k=1):
        cuts.append((at, scene.history.at(at).cut(chance.random())))
    for at, image in chance.sample(cuts, min(limit, len(cuts))):
        check(scene, at, image)
    return scene.disk.count


@pytest.mark.parametrize("kind", SCENES)
def test_a_cut_after_another_fault(pawl, kind, seed, rounds):
    chance = random.Random(seed)
    for number in range(rounds):
        code = chance.choice([KILL, KILL, EIO, EIO, ENOSPC, SHORT])
        only = "write *" if code == SHORT else chance.choice(["sync *", "sync *", "*"])
        fault = {"only": only, "after": chance.randrange(40), "stops": chance.random() < 0.5}
        print("with", code, fault)
        with Pawl(pawl.folder / str(number)) as instance:
            stumble_and_cut(instance, kind, chance, 2, code, **fault)
