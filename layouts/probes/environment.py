"""Run by `heapscope layouts build` in the user's Python: prints each package's version, ABI and binaries.

It imports none of them: torch takes seconds, and may need a GPU's libraries.
"""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path


def tell(package: str, version: str, abi: str, binaries: list[Path]) -> None:
    print(
        "heapscope", package, version.split("+", maxsplit=1)[0], abi, *map(Path.resolve, binaries), sep="\t"
    )


def origin(module: str) -> list[Path]:
    spec = importlib.util.find_spec(module)
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def version_in(*files: Path) -> str:
    text = "\n".join(file.read_text() for file in files if file.exists())
    found = re.search(r"""(?m)^\s*"?(?:__)?version(?:__)?"?(?:: str)?\s*[=:]\s*['"](\d[^'"]*)""", text)
    return found[1] if found else "unknown"


def tell_python() -> None:
    if sys.implementation.name != "cpython":
        sys.exit("only CPython is supported")
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = [Path(path) for path in sorted(mapped) if Path(path).name.startswith("libpython3.")]
    modules = [path for name in ("_queue", "_asyncio", "array") for path in origin(name)]
    abi = "freethreaded" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    tell("cpython", platform.python_version(), abi, [*libraries, Path("/proc/self/exe"), *modules])


def tell_torch(folder: Path) -> None:
    places = [folder / "lib", Path(sys.prefix, "lib"), *Path(sys.base_prefix, "lib").glob("*-linux-gnu")]
    for library in (library for place in places for library in sorted(place.glob("libc10.so*"))):
        # How this function's std::string is mangled. Either ABI's library may mention __cxx11 elsewhere.
        abi = "precxx11" if b"torchCheckFailEPKcS2_jRKSs" in library.read_bytes() else "cxx11"
        tell(
            "torch", version_in(folder / "version.py"), os.environ.get("HEAPSCOPE_TORCH_ABI", abi), [library]
        )
        return


def tell_numpy(folder: Path) -> None:
    binaries = sorted(folder.glob("*core/_multiarray_umath.*.so"))
    tell("numpy", version_in(folder / "version.py", folder / "_version.py"), "", binaries)


# The current folder is on the path only because this program arrives on stdin.
sys.path = [entry for entry in sys.path if entry]
tell_python()
for path in origin("numpy"):
    tell_numpy(path.parent)
for path in origin("torch"):
    tell_torch(path.parent)
