#!/usr/bin/env python3
"""matrix.py [PAIR...]: runs the real-process tests on pairs from pairs.txt, and writes doc/support.md.

Each environment is deleted when its run ends. Results are kept in the build folder, so that a run can be
continued or one pair repeated.
"""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build"))
RESULTS = BUILD / "matrix"
VERSIONS = """
import importlib.util, platform, sys
torch = importlib.util.find_spec("torch") and __import__("torch")
print(platform.python_version() + sys.abiflags, torch.__version__.split("+")[0] if torch else "none")
"""
LAYOUT = re.compile(r"^\s*(cpython|python|torch)\s+(\d+\.\d+\S*)\s+(\S+)", re.IGNORECASE | re.MULTILINE)
# What depends on the versions: the walkers, the CUDA allocator's reader, and the holders that they lead to.
WALKER_TESTS = [
    "tests/python",
    "tests/torch",
    "tests/allocator/cuda",
    "tests/analysis/test_holders.py",
    "tests/analysis/test_differential.py",
]
PAGE = ROOT / "doc" / "support.md"
END_OF_RESULTS = "<!-- `make matrix` keeps what follows. -->"
SOURCES = {"pypi": "PyPI", "conda": "conda-forge", "debian": "Debian"}


@dataclass
class Result:
    python: str = ""
    torch: str = ""
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    trouble: str = "not run"

    @property
    def is_good(self) -> bool:
        return not self.trouble and self.passed > 0 and self.failed == 0

    def __str__(self) -> str:
        counts = f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"
        return self.trouble or (counts if self.is_good else f"**{counts}**")


def read_pairs() -> dict[str, str]:
    """Each pair's source of torch, by name."""
    rows = map(str.split, (ROOT / "tools" / "pairs.txt").read_text().splitlines())
    return {row[0]: SOURCES[row[2]] for row in rows if row and not row[0].startswith("#")}


def count(junit: Path, python: str, torch: str) -> Result:
    cases = [{child.tag for child in case} for case in ElementTree.parse(junit).iter("testcase")]
    failed = sum(bool(tags & {"failure", "error"}) for tags in cases)
    skipped = cases.count({"skipped"})
    return Result(python, torch, len(cases) - failed - skipped, failed, skipped, trouble="")


def run_pair(name: str) -> Result:
    junit = RESULTS / f"{name}.xml"
    junit.unlink(missing_ok=True)
    # Not in /tmp, which may be memory.
    with tempfile.TemporaryDirectory(dir=RESULTS) as scratch:
        throwaway = {"HEAPSCOPE_DEV_CACHE": scratch, "UV_CACHE_DIR": f"{scratch}/uv", "PIP_NO_CACHE_DIR": "1"}
        try:
            command = [str(ROOT / "tools" / "environment"), name]
            python = subprocess.check_output(command, env={**os.environ, **throwaway}, text=True).strip()
            versions = subprocess.check_output([python, "-c", VERSIONS], text=True).split()
        except subprocess.CalledProcessError:
            return Result(trouble="not run: could not be installed")
        tests = [str(ROOT / "tools" / "run-pytest"), f"--junitxml={junit}", *WALKER_TESTS]
        status = subprocess.call(tests, env={**os.environ, "HEAPSCOPE_TEST_PYTHONS": python})
    if status not in (0, 1) or not junit.exists():
        return Result(versions[0], versions[1], trouble="**the tests did not finish**")
    return count(junit, *versions)


def stored_result(name: str) -> Result:
    path = RESULTS / f"{name}.json"
    return Result(**json.loads(path.read_text())) if path.exists() else Result()


def minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def series(version: str) -> tuple[int, ...]:
    """A free-threaded build has a layout of its own."""
    return (*minor(version), version.endswith("t"))


def coverage_row(title: str, shipped: set[str], passed: set[str]) -> str:
    """Which releases passed, and which only have a layout. A Python's layout serves its whole series."""
    key = series if title == "CPython" else lambda version: tuple(map(int, re.findall(r"\d+", version)[:3]))
    tested = set(map(key, passed))
    cells = [passed, {version for version in shipped if key(version) not in tested}]
    listed = [
        ", ".join(sorted(cell, key=lambda version: (minor(version), version))) or "none" for cell in cells
    ]
    return f"| {title} | {listed[0]} | {listed[1]} |"


def support_page(sources: dict[str, str], results: dict[str, Result], layouts: str) -> str:
    shipped = [
        (package.lower() == "torch", version + ("t" if abi == "freethreaded" else ""))
        for package, version, abi in LAYOUT.findall(layouts)
    ]
    if not shipped:
        raise SystemExit("found no layout in the output of `heapscope layouts`")
    good = [result for result in results.values() if result.is_good]
    pythons = {version for is_torch, version in shipped if not is_torch}
    torches = {version for is_torch, version in shipped if is_torch}
    lines = [
        "# Supported versions\n",
        "<!-- Written by `make matrix`. -->\n",
        "| | passed the tests | only has a layout |\n|---|---|---|",
        coverage_row("CPython", pythons, {result.python for result in good}),
        coverage_row("torch", torches, {result.torch for result in good} - {"none"}),
        f"\n`make matrix` ran the version-dependent tests on these pairs, on {platform.machine()} Linux.",
        "A test skips where its pair lacks the feature or package that it needs.\n",
        "| pair | CPython | torch | from | result |\n|---|---|---|---|---|",
        *(f"| {name} | {r.python} | {r.torch} | {sources[name]} | {r} |" for name, r in results.items()),
    ]
    return "\n".join(lines) + "\n\n" + END_OF_RESULTS + PAGE.read_text().partition(END_OF_RESULTS)[2]


def main() -> int:
    sources = read_pairs()
    chosen = sys.argv[1:] or list(sources)
    if unknown := set(chosen) - set(sources):
        raise SystemExit(f"tools/pairs.txt has no pair named {', '.join(sorted(unknown))}")
    RESULTS.mkdir(parents=True, exist_ok=True)
    # An empty cache, so that only shipped layouts are listed.
    listing = {**os.environ, "XDG_CACHE_HOME": str(RESULTS / "empty")}
    layouts = subprocess.check_output([BUILD / "heapscope", "layouts"], env=listing, text=True)
    results = {name: stored_result(name) for name in sources}
    for name in chosen:
        results[name] = run_pair(name)
        print(f"==> {name}: {results[name]}", flush=True)
        (RESULTS / f"{name}.json").write_text(json.dumps(asdict(results[name])))
        PAGE.write_text(support_page(sources, results, layouts))
    return 0 if all(results[name].is_good for name in chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
