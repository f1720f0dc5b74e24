"""manylinux.py TOOLCHAIN GLIBC FOLDER: builds in a conda environment, and bundles the libraries from it.

`auditwheel repair` would put a Python launcher in the program's place, so auditwheel only checks the result.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import wheelfile

OLD_HEADERS = Path(__file__).resolve().with_name("old_headers.h")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def bundle(prefix: Path, toolchain: Path) -> set[str]:
    """Copies in each library of the toolchain that the prefix needs, and returns their names."""
    folder = prefix / "libexec" / "heapscope"  # Not lib, which `pip install --target` drops.
    folder.mkdir(parents=True, exist_ok=True)
    bundled = set()
    pending = list(filter(is_elf, prefix.rglob("*")))
    while pending:
        binary = pending.pop()
        for name in output_of("patchelf", "--print-needed", binary).split():
            if not (toolchain / "lib" / name).exists():
                continue
            # Under a name of its own, since gdb has already loaded the system's copy of several.
            copy = folder / name.replace(".so", "-heapscope.so", 1)
            output_of("patchelf", "--replace-needed", name, copy.name, binary)
            if name not in bundled:
                bundled.add(name)
                shutil.copyfile(toolchain / "lib" / name, copy)
                output_of("strip", "--strip-unneeded", copy)
                output_of("patchelf", "--set-soname", copy.name, copy)
                pending.append(copy)
        output_of("patchelf", "--remove-rpath", binary)
        output_of("patchelf", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}", binary)
    return bundled


def licences_of(libraries: set[str], toolchain: Path, work: Path) -> dict[str, Path]:
    packages: list[dict[str, Any]] = [
        json.loads(path.read_text()) for path in toolchain.glob("conda-meta/*.json")
    ]
    licences = {}
    notice = ["These libraries are conda-forge's builds, linked dynamically from libexec/heapscope.\n"]
    for library in sorted(libraries):
        package = next(package for package in packages if f"lib/{library}" in package["files"])
        name = package["name"]
        texts = wheelfile.files_under(Path(package["extracted_package_dir"], "info", "licenses"), name)
        if not texts:
            raise SystemExit(f"conda's package cache has no licence for {name}: remove {toolchain} and retry")
        licences.update(texts)
        notice.append(f"{library}: {name} {package['version']} ({package['build']}), {package['license']}")
    # The LGPL of elfutils only adds to the GPL, whose text the linker's package has.
    linker = next(package for package in packages if package["name"].startswith("ld_impl_"))
    licences["elfutils/COPYING"] = Path(linker["extracted_package_dir"], "info", "licenses", "COPYING3")
    notice.append("\nThe source of elfutils is at https://sourceware.org/elfutils/.\n")
    licences["BUNDLED"] = work / "BUNDLED"
    licences["BUNDLED"].write_text("\n".join(notice))
    return licences


def main() -> None:
    toolchain, glibc, folder = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    tag = f"manylinux_{glibc.replace('.', '_')}_{platform.machine()}"
    with tempfile.TemporaryDirectory() as work:
        prefix = wheelfile.install(
            Path(work),
            f"CC={toolchain}/bin/{platform.machine()}-conda-linux-gnu-gcc",
            f"PKG_CONFIG={toolchain}/bin/pkg-config",
            f"PKG_CONFIG_LIBDIR={toolchain}/lib/pkgconfig",
            "PKG_CONFIG_PATH=",
            f"CPPFLAGS=-isystem {toolchain}/include -include {OLD_HEADERS} -D_FORTIFY_SOURCE=2",
            "CFLAGS=-O2 -fstack-protector-strong",
            f"LDFLAGS=-pie -L{toolchain}/lib -Wl,-rpath,{toolchain}/lib,-z,relro,-z,now",
        )
        licences = licences_of(bundle(prefix, toolchain), toolchain, Path(work))
        output_of(prefix / "bin" / "heapscope", "--version")
        wheel = wheelfile.write(Path(work), prefix, tag, licences)
        verdict = " ".join(output_of("auditwheel", "show", wheel).split())
        if f'following platform tag: "{tag}"' not in verdict:
            raise SystemExit(f"auditwheel does not find the wheel to be {tag}: {verdict}")
        print(shutil.copy(wheel, folder))


if __name__ == "__main__":
    main()
