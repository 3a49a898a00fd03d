"""State directories that earlier releases wrote, and what writes those of the next."""

import re
from pathlib import Path

from support.calls import LIBRARY, Service
from support.pawl import ROOT, Pawl

FOLDER = Path(__file__).parent


def generations() -> list[Path]:
    """One folder for each set of format versions, oldest first."""
    return sorted(FOLDER.glob("[0-9]*"), key=lambda folder: int(folder.name))


def current_versions() -> dict[str, int]:
    header = (ROOT / "src/base/versions.h").read_text()
    return {name: int(number) for name, number in re.findall(r"VERSION_OF_(\w+) (\d+)", header)}


def connect(pawl: Pawl, service: Service) -> None:
    pawl.env |= {"SERVICE": service.url, "HANDLERS": str(LIBRARY), "no_proxy": "*"}


def read_tables(pawl: Pawl) -> dict[str, list[str]]:
    """The sorted lines of each table that can be queried."""
    names = [table["name"] for table in pawl.status()["tables"] if table["name"] != "pawl_rejects"]
    queries = {name: f"SELECT * FROM {name}" for name in names}
    queries["pawl_rejects"] = "SELECT source, record FROM pawl_rejects"
    return {name: sorted(pawl.query_csv(query).splitlines()) for name, query in queries.items()}
