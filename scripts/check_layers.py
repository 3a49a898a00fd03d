"""Checks that each folder under src/ includes only the layers that it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"
LAYERS = [
    "base",
    "value",
    "format",
    "sql",
    "store",
    "table",
    "operator",
    "connector",
    "engine",
    "server",
    "api",
    "cli",
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(header: str, includer: Path) -> str | None:
    """The layer that an included name belongs to, or None for a system header."""
    if header == "pawl.h":
        return "api"
    for folder in (includer.parent, SOURCES):
        path = (folder / header).resolve()
        if path.is_file() and path.is_relative_to(SOURCES):
            return path.relative_to(SOURCES).parts[0]
    return None


def may_include(layer: str, header: str, owner: str) -> bool:
    if layer == "cli":
        return owner == "cli" or header == "pawl.h"
    return owner in LAYERS[: LAYERS.index(layer) + 1]


def violations(path: Path) -> Iterator[str]:
    layer = path.relative_to(SOURCES).parts[0]
    name = path.relative_to(SOURCES.parent)
    if layer not in LAYERS:
        yield f"{name}: {layer} is not a layer"
        return
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if include := INCLUDE.match(line):
            owner = layer_of(include[1], path)
            if owner and not may_include(layer, include[1], owner):
                yield f"{name}:{number}: {layer} may not include {include[1]}"


if __name__ == "__main__":
    found = [line for path in sorted(SOURCES.rglob("*.[ch]")) for line in violations(path)]
    sys.exit("\n".join(found) or None)
