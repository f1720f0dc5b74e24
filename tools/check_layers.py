"""Checks that includes go one way, between layers and between files.

Usage: check_layers.py FILE..., with paths relative to the project's root.
"""

from __future__ import annotations

import graphlib
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may include only itself and those before it.
LAYERS = [
    *("base", "target", "layout", "allocator", "graph", "python", "torch", "native"),
    *("analysis", "findings", "report", "capture", "inspection", "cli"),
]
# Pairs that the order alone would allow, and why they must stay apart.
APART = {
    ("graph", "allocator"): "the graph knows nothing of a target",
    ("graph", "layout"): "the graph knows nothing of a target",
    ("graph", "target"): "the graph knows nothing of a target",
    ("capture", "findings"): "a capture judges nothing",
    ("capture", "report"): "a capture prints no report",
}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"(?P<quoted>[^"]+)"|<(?P<angled>[^>]+)>)')


def resolve(source: Path, name: str, *, quoted: bool) -> Path | None:
    """The project's file that the compiler would open, or None for a system or generated header."""
    folders = [source.parent] if quoted else []
    for folder in [*folders, Path("src"), Path("tests")]:
        candidate = Path(posixpath.normpath(folder / name))
        if candidate.is_file():
            return candidate
    return None


def layer_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def includes(source: Path) -> Iterator[tuple[int, Path]]:
    """The project's headers that `source` includes, each with its line."""
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if match and (
            header := resolve(source, match["quoted"] or match["angled"], quoted=bool(match["quoted"]))
        ):
            yield number, header


def layer_faults(source: Path) -> Iterator[str]:
    layer = layer_of(source)
    if layer not in LAYERS:
        yield f"{source}: is in no layer; the layers are listed in tools/check_layers.py"
        return
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for number, header in includes(source):
        reason = APART.get((layer, layer_of(header)))
        if reason or layer_of(header) not in allowed:
            yield f"{source}:{number}: {layer} may not include {header}" + (f": {reason}" if reason else "")


def module_of(path: Path) -> str:
    """A module is x.c with x.h, and with x_private.h where its folder shares an opaque type's insides."""
    return str(path.with_suffix("")).removesuffix("_private")


def circle_faults(sources: list[Path]) -> Iterator[str]:
    uses: dict[str, set[str]] = {}
    for source in sources:
        used = {module_of(header) for _, header in includes(source)} - {module_of(source)}
        uses.setdefault(module_of(source), set()).update(used)
    while True:
        try:
            graphlib.TopologicalSorter({module: sorted(used) for module, used in uses.items()}).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield f"these include each other in a circle: {' -> '.join(circle)}"
            uses[circle[0]].remove(circle[1])


def main() -> int:
    sources = [path for path in map(Path, sys.argv[1:]) if path.parts[0] == "src"]
    found = [*(fault for source in sources for fault in layer_faults(source)), *circle_faults(sources)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
