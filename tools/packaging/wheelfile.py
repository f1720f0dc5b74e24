"""Builds the project with its own Makefile, and packs what `make install` leaves as a wheel.

That tree goes into the wheel's data folder, which installers unpack at the environment's prefix. So
bin/heapscope is the real program, with no Python launcher between it and its signals, and it finds its
files by the same relative paths after any kind of install.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"AC_INIT\(\[heapscope\], \[(.+?)\]", (ROOT / "configure.ac").read_text())[0]
NAME = f"heapscope-{VERSION}"
# Under its module's name, pytest loads it only once even if a conftest.py asks for it too.
PYTEST_PLUGIN = "heapscope.pytest_plugin"
METADATA = f"""\
Metadata-Version: 2.1
Name: heapscope
Version: {VERSION}
Summary: Names the variable that holds a PyTorch job's memory
License: MIT
Keywords: pytorch,memory,leak,heap,profiler
Classifier: Operating System :: POSIX :: Linux
Classifier: Topic :: Software Development :: Debuggers
Classifier: Typing :: Typed
Requires-Python: >=3.9
Description-Content-Type: text/markdown

"""


def metadata() -> bytes:
    readme = ROOT / "README.md"
    return METADATA.encode() + (readme.read_bytes() if readme.exists() else b"")


def prepare_sources(work: Path) -> Path:
    """A source folder that has its configure script. A checkout is copied, so that it stays as it is."""
    if not (ROOT / ".git").exists():
        return ROOT
    if not shutil.which("autoreconf"):
        raise SystemExit("A build from git needs the packages autoconf, automake and pkg-config.")
    sources = work / NAME
    subprocess.run([ROOT / "tools/packaging/copy-sources", sources], check=True)
    subprocess.run(["autoreconf", "--install"], cwd=sources, check=True)
    shutil.rmtree(sources / "autom4te.cache", ignore_errors=True)
    return sources


def install(work: Path, *configure_options: str) -> Path:
    """Builds under `work`, and returns the prefix that it installed into."""
    configure = prepare_sources(work) / "configure"
    build = work / "build"
    build.mkdir()
    # Installers do not all keep the times of a tarball's files, which would set autoconf off.
    options = ["--quiet", "--disable-maintainer-mode", "--prefix=/usr", "--libdir=/usr/lib"]
    subprocess.run([configure, *options, *configure_options], cwd=build, check=True)
    make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "install-strip", f"DESTDIR={work}"]
    subprocess.run(make, cwd=build, check=True)
    return work / "usr"


def files_under(folder: Path, archive_folder: str) -> dict[str, Path]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return {f"{archive_folder}/{path.relative_to(folder)}": path for path in paths}


def write(folder: Path, prefix: Path, platform: str, licences: dict[str, Path]) -> Path:
    """Writes the wheel into `folder`. `licences` are those of the bundled libraries, by name."""
    info, tag = f"{NAME}.dist-info", f"py3-none-{platform}"
    files = {
        **files_under(ROOT / "python" / "heapscope", "heapscope"),
        **files_under(prefix, f"{NAME}.data/data"),
        **{
            f"{info}/licenses/{name}": path
            for name, path in {"LICENSE": ROOT / "LICENSE", **licences}.items()
        },
    }
    wheel = folder / f"{NAME}-{tag}.whl"
    record = [f"{info}/RECORD,,\n"]
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(name: str, content: bytes, *, executable: bool = False) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record.append(f"{name},sha256={digest},{len(content)}\n")

        for name, path in files.items():
            add(name, path.read_bytes(), executable=bool(path.stat().st_mode & stat.S_IXUSR))
        add(f"{info}/METADATA", metadata())
        description = f"Wheel-Version: 1.0\nGenerator: heapscope\nRoot-Is-Purelib: false\nTag: {tag}\n"
        add(f"{info}/WHEEL", description.encode())
        add(f"{info}/entry_points.txt", f"[pytest11]\n{PYTEST_PLUGIN} = {PYTEST_PLUGIN}\n".encode())
        add(f"{info}/RECORD", "".join(record).encode())
    return wheel
