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

    def count(self, name: str) -> int:
        """How often it was reached since it was armed."""
        return (self.folder / f"{name}.reached").stat().st_size

    def wait(self, name: str, times: int = 1) -> None:
        wait_for(lambda: self.count(name) >= times, lambda: f"the failpoint {name}")
