"""Checks that includes go one way: check_layers.py FILE..., with paths relative to the project's root."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may include only itself and those before it.
LAYERS = "base target layout graph python torch native analysis report capture cli".split()  # noqa: SIM905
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


def faults(source: Path) -> Iterator[str]:
    layer = layer_of(source)
    if layer not in LAYERS:
        yield f"{source}: is in no layer; the layers are listed in tools/check_layers.py"
        return
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            header = resolve(source, match["quoted"] or match["angled"], quoted=bool(match["quoted"]))
            if header and layer_of(header) not in allowed:
                yield f"{source}:{number}: {layer} may not include {header}"


def main() -> int:
    found = [fault for path in map(Path, sys.argv[1:]) if path.parts[0] == "src" for fault in faults(path)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
