"""Makes the layouts in shipped/ from real releases: `make layouts`, or `make layouts ONLY='torch-2.17.*'`.

doc/contributing/layouts.md lists what it needs.
Each release is fetched into a temporary folder, distilled by `heapscope layouts build`, and deleted;
micromamba keeps its downloads in its own cache.
"""

from __future__ import annotations

import argparse
import fnmatch
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
HEADERS_AND_VERSIONS = ("*/include/*", "*/version.py", "*/_version.py")
BINARIES = ("torch/lib/libc10.so", "numpy/*core/_multiarray_umath.*")
WHEEL_PLATFORMS = ("manylinux1", "manylinux2014", "manylinux_2_27", "manylinux_2_28")
WHEEL_PYTHON = "3.11"  # every release that is listed has a wheel for it


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    source: str
    abis: list[str]
    machine: str

    @property
    def name(self) -> str:
        abi = "-freethreaded" if self.is_free_threaded else ""
        return f"{self.package}-{self.version}{abi}-{self.machine}"

    @property
    def is_free_threaded(self) -> bool:
        return self.abis == ["freethreaded"]

    @property
    def is_foreign(self) -> bool:
        return self.machine != os.uname().machine


def releases() -> Iterator[Release]:
    machine = ""
    for line in (HERE / "releases.txt").read_text().splitlines():
        if line.startswith("["):
            machine = line.strip("[]")
        elif line and not line.startswith("#"):
            package, source, abis, *versions = line.split()
            yield from (Release(package, version, source, abis.split(","), machine) for version in versions)


def run(*command: str | Path, cwd: Path | None = None, variables: dict[str, str] | None = None) -> None:
    subprocess.run(command, check=True, cwd=cwd, env={**os.environ, **(variables or {})})


def compilers(release: Release) -> dict[str, str]:
    """Another machine's layout is that of a cross-compiled probe."""
    prefix = f"{release.machine}-linux-gnu"
    return {"CC": f"{prefix}-gcc", "CXX": f"{prefix}-g++"} if release.is_foreign else {}


def fetch_conda(release: Release, folder: Path) -> Path:
    """conda-forge's CPython keeps its DWARF, which has the structs that no header has.

    Those are alike on every 64-bit machine, so this machine's build serves for the others.
    """
    options = ["--yes", "--quiet", "--no-deps", "--no-pyc", "--override-channels", "--channel", "conda-forge"]
    prefix = folder / "python"
    major, minor = version_of(release)
    # From 3.13 a build's name tells it from the free-threaded one.
    spec = f"python={release.version}=*_" + (f"cp{major}{minor}" if minor >= 13 else "cpython")
    run("micromamba", "create", *options, "--prefix", prefix, spec + "t" * release.is_free_threaded)
    return prefix / "bin" / "python"


def fetch_wheel(release: Release, folder: Path) -> Path:
    options = [
        "--quiet",
        "--no-deps",
        "--no-cache-dir",
        "--only-binary=:all:",
        "--python-version",
        WHEEL_PYTHON,
    ]
    options += [f"--platform={name}_{release.machine}" for name in WHEEL_PLATFORMS]
    run(
        sys.executable, "-m", "pip", "download", *options, f"{release.package}=={release.version}", cwd=folder
    )
    (path,) = folder.glob("*.whl")
    wanted = (*HEADERS_AND_VERSIONS, *BINARIES, f"{release.package}/__init__.py")
    with zipfile.ZipFile(path) as wheel:
        for pattern in wanted:
            wheel.extractall(folder, fnmatch.filter(wheel.namelist(), pattern))
    path.unlink()
    if release.is_foreign:  # Debian's Python headers refuse a cross compiler.
        return fetch_conda(replace(release, version=WHEEL_PYTHON), folder)
    return Path(sys.executable)


def fetch_debian(release: Release, folder: Path) -> Path:
    """Lays Debian's three packages out as one wheel."""
    library = "libtorch{}.{}".format(*version_of(release))
    run("apt-get", "download", "--quiet=2", "python3-torch", "libtorch-dev", library, cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    usr, torch = folder / "usr", folder / "torch"
    torch.mkdir()
    for name in ("__init__.py", "version.py"):
        (usr / "lib/python3/dist-packages/torch" / name).rename(torch / name)
    (torch / "lib").symlink_to(next(usr.glob("lib/*-linux-gnu")))
    return Path(sys.executable)


FETCHERS: dict[str, Callable[[Release, Path], Path]] = {
    "conda-forge": fetch_conda,
    "pypi": fetch_wheel,
    "debian": fetch_debian,
}


def version_of(release: Release) -> tuple[int, ...]:
    return tuple(map(int, release.version.split(".")[:2]))


def fetch(release: Release, folder: Path) -> Path:
    folder.mkdir()
    return FETCHERS[release.source](release, folder)


def distil(heapscope: Path, release: Release, python: Path, folder: Path) -> None:
    for abi in release.abis:
        variables = {"PYTHONPATH": str(folder), "HEAPSCOPE_TORCH_ABI": abi, **compilers(release)}
        run(
            heapscope,
            "layouts",
            "build",
            python,
            release.package,
            "--out",
            HERE / "shipped",
            variables=variables,
        )


def make(heapscope: Path, chosen: dict[str, Release], scratch: Path) -> Iterator[str]:
    """Gives the names of those that fail. One probe compiles at a time, while the next releases download."""
    with ThreadPoolExecutor(max_workers=1) as downloads:
        pythons = {name: downloads.submit(fetch, release, scratch / name) for name, release in chosen.items()}
        try:
            for name, release in chosen.items():
                try:
                    distil(heapscope, release, pythons[name].result(), scratch / name)
                except subprocess.CalledProcessError:
                    yield name
                shutil.rmtree(scratch / name)
        finally:
            downloads.shutdown(cancel_futures=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heapscope", type=Path, required=True)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'cpython-3.14.*' or '*-aarch64'")
    arguments = parser.parse_args()
    chosen = {
        release.name: release
        for pattern in arguments.patterns
        for release in releases()
        if fnmatch.fnmatch(release.name, pattern) or fnmatch.fnmatch(release.name, f"{pattern}-*")
    }
    if not chosen:
        sys.exit("no release in layouts/releases.txt matches")
    with tempfile.TemporaryDirectory(prefix="heapscope-layouts-") as scratch:
        failed = list(make(arguments.heapscope.resolve(), chosen, Path(scratch)))
    if failed:
        sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
