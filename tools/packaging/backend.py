"""The build backend (PEP 517) behind `pip install` from git or an sdist. It links the system's libraries."""

from __future__ import annotations

import io
import platform
import tarfile
import tempfile
from pathlib import Path

import wheelfile


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as work:
        prefix = wheelfile.install(Path(work))
        return wheelfile.write(Path(wheel_directory), prefix, f"linux_{platform.machine()}", {}).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    sdist = Path(sdist_directory, f"{wheelfile.NAME}.tar.gz")
    metadata = wheelfile.metadata()
    entry = tarfile.TarInfo(f"{wheelfile.NAME}/PKG-INFO")
    entry.size = len(metadata)

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if member.name == entry.name or Path(member.name).name == "__pycache__" else member

    with tempfile.TemporaryDirectory() as work, tarfile.open(sdist, "w:gz", dereference=True) as archive:
        archive.add(wheelfile.prepare_sources(Path(work)), wheelfile.NAME, filter=anonymous)
        archive.addfile(entry, io.BytesIO(metadata))
    return sdist.name
