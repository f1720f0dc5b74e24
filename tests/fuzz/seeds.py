"""seeds.py HEAPSCOPE FOLDER PYTHON...: makes the fuzzers' dumps and first inputs, from real processes."""

import base64
import contextlib
import ctypes.util
import gzip
import lzma
import os
import random
import re
import resource
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

from support import elf, gpu

HERE = Path(__file__).resolve().parent
LAYOUTS = HERE.parents[1] / "layouts"
HAS_TORCH = (
    "import importlib.util as u; raise SystemExit(not (u.find_spec('torch') and u.find_spec('numpy')))"
)


@contextlib.contextmanager
def running(*command, **options):
    """A process that has printed its first line."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline(), f"{command} failed"
            yield process
        finally:
            process.kill()


def dump(heapscope, path, *command, **environment):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **environment}
    with running(*command, env=environment) as job:
        subprocess.run([heapscope, "dump", str(job.pid), "-o", path], check=True, stdout=subprocess.DEVNULL)


def dump_mallocs(heapscope, folder, python):
    folder.mkdir()
    subject = HERE / "subjects/mallocs.py"
    dump(heapscope, folder / "glibc.dump", python, "-BS", subject)
    for name in ("jemalloc", "tcmalloc_minimal", "mimalloc"):
        if library := ctypes.util.find_library(name):
            dump(heapscope, folder / f"{name}.dump", python, "-BS", subject, LD_PRELOAD=library)
        else:
            print(f"seeds.py: lib{name} is not installed, so it is not fuzzed", file=sys.stderr)
    if subprocess.run([python, "-c", "import pyarrow"], capture_output=True, check=False).returncode == 0:
        dump(heapscope, folder / "arrow.dump", python, "-B", subject, "mimalloc", "jemalloc")
    else:
        print("seeds.py: pyarrow is not installed, so mimalloc 3 is not fuzzed", file=sys.stderr)


def dump_gpus(heapscope, folder, pythons):
    folder.mkdir()
    subprocess.run([gpu.FIXTURES / "build", folder], check=True)
    simulated = gpu.SimulatedGpu(
        folder, folder, {"SIMGPU_MIB": "8192", "SIMGPU_DEVICES": "2", "SIMGPU_LAG": "1"}
    )
    for index, python in enumerate(filter(gpu.has_cuda_build, pythons)):
        command = [*simulated.prefix, python, "-Wignore", HERE / "subjects/gpu_states.py"]
        dump(heapscope, folder / f"{index}.dump", *command, **simulated.settings)


def small_core(folder):
    """A shell's core: from the kernel where it writes them to the working folder, else from gcore."""

    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    folder.mkdir()
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    options = {"cwd": folder, "env": {"RANK": "3"}, "preexec_fn": allow_cores}
    with running("/bin/sh", "-c", "echo; read line", **options) as shell:
        if "|" not in pattern and "/" not in pattern:
            shell.send_signal(signal.SIGABRT)
            shell.wait()
        elif shutil.which("gcore"):
            subprocess.run(["gcore", str(shell.pid)], cwd=folder, capture_output=True, check=False)
    cores = [elf.Core.parse(path.read_bytes()) for path in folder.iterdir()]
    shutil.rmtree(folder)
    return cores


def shrunk(core):
    """A few of each note, the first pages of two binaries, and the last pages of two writable segments."""
    seen = []
    notes = []
    for note in core.notes:
        seen.append(note.type)
        if seen.count(note.type) <= 4 and len(note.content) < 2500:
            notes.append(note)
    stored = [segment for segment in core.segments if segment.content and segment.address < 2**48]
    segments = [segment.part(0) for segment in stored if segment.content.startswith(b"\x7fELF")][:2]
    writable = [segment for segment in stored if segment.flags & elf.WRITABLE]
    segments += [segment.part(-1) for segment in writable[:1] + writable[-1:]]
    return elf.Core(core.machine, notes, segments)


def core_seeds(folder, dump_path):
    small = shrunk(elf.Core.load(dump_path))
    small.notes.insert(-1, elf.attachment("supervisor/timeline", struct.pack("<5q", 1, 0, 4096, 900, 8192)))
    small.notes.insert(-1, elf.warning("A warning."))
    yield bytes(small)
    small.segments = [elf.Segment(0x10000, 4096, b"")]
    plain = bytes(small)
    yield from (plain, gzip.compress(plain), lzma.compress(plain, check=lzma.CHECK_NONE))
    for program in filter(shutil.which, ["zstd", "lz4"]):
        yield subprocess.run([program, "-c"], input=plain, capture_output=True, check=True).stdout
    yield b"ProblemType: Crash\nCoreDump: base64\n " + base64.b64encode(gzip.compress(plain)) + b"\nEnd: x\n"
    cores = small_core(folder / "crash")
    if not cores:
        print("seeds.py: no core could be made here, so only dumps are seeds", file=sys.stderr)
    for core in map(shrunk, cores):
        yield bytes(core)
        core.notes = []
        yield bytes(core)


def layout_seeds():
    """The smallest layout of each package; of the large ones, shapes with all that they refer to."""
    for package in ("numpy", "cpython", "torch"):
        path = min(LAYOUTS.rglob(f"{package}-*.zst"), key=lambda path: path.stat().st_size)
        text = elf.decompress(path)
        if package == "numpy":
            yield from (path.read_bytes(), text)
        else:
            yield from shapes_alone(text.decode())


def shapes_alone(text):
    lines = text.splitlines()
    shapes = {}
    for line in lines[5:-1]:
        word, number = line.split()[:2]
        if word == "field":
            shapes[max(shapes)].append(line)
        elif word not in ("alias", "constant"):
            shapes[int(number)] = [line]
    reference = re.compile(r"(?<=shape=)\d+|(?<=element=)\d+")
    for first in random.sample(sorted(shapes), 60):
        order = [first]
        for number in order:
            order += sorted({*map(int, reference.findall("\n".join(shapes[number])))} - {*order})
        if len(order) > 40:
            continue
        body = "\n".join(
            re.sub(r"\d+", str(order.index(number) + 1), "\n".join(shapes[number]), count=1)
            for number in order
        )
        body = reference.sub(lambda found, order=order: str(order.index(int(found[0])) + 1), body)
        yield "\n".join([*lines[:5], body, "constant 1 : one", "end", ""]).encode()


def text_seeds():
    def read(name, most=3000):
        return Path("/proc", name).read_bytes()[:most]

    for name in ("maps", "smaps", "status", "stat"):
        yield b"p" + read(f"self/{name}")
    yield b"pHOME=/\0RANK=12\0"
    figures = [read("meminfo", 200), b"8589934592\n", b"4096\n", b"active_file 1\ntotal_inactive_file 2\n"]
    figures += [b"oom_kill 1\n", b"oom_kill 2\n"]
    for cgroup, mount in [
        (read("self/cgroup"), b"".join(re.findall(rb".* - cgroup.*\n", read("self/mountinfo", None)))),
        (b"0::/memory\n", b"1 2 0:3 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"),
        (b"4:cpu,memory:/fs/sys\n", b"1 2 0:3 /fs /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"),
    ]:
        yield b"l" + b"\0".join([cgroup, mount, *figures])
    for typed in ("8G", "1.5 GiB", "500ms", "2min", "90%", "json", "a.pb.gz", "2.3.1+cu121", "é\u202e\x1b"):
        yield b"t" + typed.encode()
    for path in (
        "kept[0].first[0].items",
        'keyed["a\'b"]',
        "main().rows[3]['data']",
        "rows",
        "kep",
        "errors[0]",
    ):
        yield b"s" + path.encode()


def heap_seeds():
    for index in range(24):
        yield bytes([index // 8, index]) + random.randbytes(6 + 8 * (index % 3) * 8)


def main(heapscope, folder, *pythons):
    random.seed(1)
    folder = Path(folder)
    folder.mkdir(parents=True)
    for index, python in enumerate(pythons):
        dump(heapscope, folder / f"python{index}.dump", python, "-BS", HERE / "subjects/containers.py")
        if subprocess.run([python, "-c", HAS_TORCH], check=False).returncode == 0:
            dump(heapscope, folder / f"torch{index}.dump", python, "-Wignore", HERE / "subjects/tensors.py")
    dump_mallocs(heapscope, folder / "mallocs", pythons[0])
    dump_gpus(heapscope, folder / "gpus", pythons)
    for target, seeds in {
        "core": core_seeds(folder, folder / "python0.dump"),
        "layout": layout_seeds(),
        "text": text_seeds(),
        "python": heap_seeds(),
        "torch": heap_seeds(),
        "cuda": (random.randbytes(length) for length in range(8, 40)),
        "blocks": (bytes([index]) + random.randbytes(63) for index in range(20)),
    }.items():
        (folder / target).mkdir()
        for index, seed in enumerate(seeds):
            (folder / target / str(index)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
