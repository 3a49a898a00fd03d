"""Arms the failpoints that src/base/failpoint.h describes."""

from support.pawl import BINARY, Pawl, wait_for


class Failpoints:
    def __init__(self, pawl: Pawl) -> None:
        self.folder = pawl.folder / "failpoints"
        self.folder.mkdir()
        pawl.binary = BINARY.with_name("pawl-failpoints")
        pawl.env["PAWL_FAILPOINTS"] = str(self.folder)

    def arm(self, name: str, action: str, after: int = 0) -> None:
        (self.folder / f"{name}.reached").write_text("")
        draft = self.folder / "draft"
        draft.write_text(f"{action} {after}")
        draft.rename(self.folder / name)

    def disarm(self, name: str) -> None:
        (self.folder / name).unlink()

    def wait(self, name: str, times: int = 1) -> None:
        reached = self.folder / f"{name}.reached"
        wait_for(lambda: reached.stat().st_size >= times, lambda: f"the failpoint {name}")
