"""A disk whose power a test can cut."""

import os
import shutil
from pathlib import Path

from support.faults import Faults
from support.pawl import Pawl
from support.power import History, Image


class Disk(Faults):
    """Holds what matches the globs `entries` in the folder of `pawl`, and journals all that its
    commands do there. What is there already is durable. Paths are relative to that folder."""

    def __init__(self, pawl: Pawl, *entries: str) -> None:
        super().__init__(pawl)
        self._folder, self._entries = pawl.folder, entries or ("state",)
        self._watch(self._folder, *self._entries)
        self._orders.keeps_bytes = True
        self._start = self.read()
        pawl.env.update(self.env)

    def separate_entries(self) -> None:
        """Refuses renames from one entry into another, as if each were a file system."""
        self._orders.are_apart = True

    def _tops(self) -> list[Path]:
        return sorted({top for entry in self._entries for top in self._folder.glob(entry)})

    def read(self) -> Image:
        """What the real files hold."""
        image = Image({})
        by_inode: dict[int, bytearray] = {}
        for top in self._tops():
            for path in [top, *sorted(top.rglob("*"))]:
                name = str(path.relative_to(self._folder))
                if path.is_dir():
                    image.files[name] = None
                elif path.is_file():
                    contents = bytearray(path.read_bytes())
                    image.files[name] = by_inode.setdefault(path.stat().st_ino, contents)
        return image

    @property
    def now(self) -> int:
        """The present moment: how many operations there have been since the power came on."""
        return len(self._read_journal())

    def history(self) -> History:
        return History(self._start, list(self._read_journal()))

    def cut(self, seed: object, at: int | None = None) -> str:
        """Leaves what a power cut would, now or at an earlier moment, and says what was lost."""
        image = self.history().at(self.now if at is None else at).cut(seed)
        self.restore(image)
        return image.story

    def restore(self, image: Image) -> None:
        """Turns the power on with these files. No command may be running."""
        # A state directory tells itself from a copy by the inode of its lock.
        locks = self._folder / "locks"
        locks.mkdir(exist_ok=True)
        for top in self._tops():
            if (top / "lock").exists():
                (top / "lock").rename(locks / top.name)
            (shutil.rmtree if top.is_dir() else os.remove)(top)
        written: dict[int, Path] = {}
        for name, contents in image.files.items():
            path = self._folder / name
            if contents is None:
                path.mkdir(0o700)
            elif id(contents) in written:
                path.hardlink_to(written[id(contents)])
            else:
                if path.name == "lock" and (kept := locks / path.parent.name).exists():
                    kept.rename(path)
                path.write_bytes(contents)
                written[id(contents)] = path
        self._start = image
        self._forget()
