"""scenarios.py v1|v2 [NAME...]: the first process of the guest that tools/guest/check boots."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
LIMIT = 128 * 2**20
NOBODY = 65534
REBOOT = 0x01234567
HOLDER = "train().batches"
SLOW, FAST = "0.01", "0"
IS_V2 = sys.argv[1:2] == ["v2"]


def mount(kind: str, place: Path | str, options: str = "") -> None:
    Path(place).mkdir(exist_ok=True)
    if ctypes.CDLL(None).mount(kind.encode(), bytes(Path(place)), kind.encode(), 0, options.encode()):
        raise OSError(f"cannot mount {place}")


class Scene:
    """A cgroup with a memory limit, and a folder for dumps."""

    def __init__(self, name: str) -> None:
        self.out = Path("/tmp", f"{name}-{sys.argv[1]}")
        self.cgroup = CGROUPS / name
        self.cgroup.mkdir()
        (self.cgroup / ("memory.max" if IS_V2 else "memory.limit_in_bytes")).write_text(str(LIMIT))

    def start(self, *command: object, inside: bool = True, user: int = 0) -> subprocess.Popen[str]:
        def enter() -> None:
            if inside:
                (self.cgroup / "cgroup.procs").write_text("0")
            os.setgid(user)
            os.setuid(user)

        words = [str(word) for word in command]
        return subprocess.Popen(words, preexec_fn=enter, stderr=subprocess.PIPE, text=True)  # noqa: PLW1509

    def run(self, *arguments: str, user: int = 0) -> tuple[int, str]:
        return finish(
            self.start("heapscope", "run", "--out", self.out, "--", "python3", *arguments, user=user)
        )

    def oom_kills(self) -> int:
        words = (self.cgroup / ("memory.events" if IS_V2 else "memory.oom_control")).read_text().split()
        return int(words[words.index("oom_kill") + 1])

    def check_dumps(self, *kinds: str) -> None:
        """There is a dump of each kind, and every dump names the holder."""
        dumps = sorted(self.out.glob("*.dump"))
        print("    dumps:", *(dump.name for dump in dumps))
        assert set(kinds) <= {dump.stem.rpartition("-")[2] for dump in dumps}
        for dump in dumps:
            report = json.loads(subprocess.check_output(["heapscope", "core", dump, "--format", "json"]))
            assert report["holders"][0]["path"] == HOLDER, report["holders"][0]


def finish(process: subprocess.Popen[str]) -> tuple[int, str]:
    log = ""
    for line in process.stderr or ():
        print(f"    {time.monotonic():6.1f} | {line}", end="")
        log += line
    return process.wait(), log


def killed_alone(scene: Scene, rest: str = SLOW, user: int = 0) -> None:
    status, log = scene.run("/opt/leak.py", rest, user=user)
    assert (status, scene.oom_kills()) == (-signal.SIGKILL, 1)
    assert "OOM killer ended it" in log
    assert f"{HOLDER} grew" in log
    scene.check_dumps("limit")


def killed_alone_fast(scene: Scene) -> None:
    killed_alone(scene, FAST)


def killed_as_group(scene: Scene, rest: str = SLOW) -> None:
    (scene.cgroup / "memory.oom.group").write_text("1")
    assert scene.run("/opt/leak.py", rest)[0] == -signal.SIGKILL
    assert scene.oom_kills() > 1
    scene.check_dumps("limit")


def killed_as_group_fast(scene: Scene) -> None:
    killed_as_group(scene, FAST)


def worker_killed(scene: Scene) -> None:
    status, log = scene.run("/opt/leak.py", SLOW, "worker")
    assert (status, scene.oom_kills()) == (3, 1)
    assert "OOM killer ended it" in log
    assert HOLDER in log


def watch(scene: Scene, *options: str) -> tuple[subprocess.Popen[str], subprocess.Popen[str]]:
    job = scene.start("python3", "/opt/leak.py", SLOW)
    time.sleep(1)
    return job, scene.start("heapscope", "watch", job.pid, "--out", scene.out, *options, inside=False)


def watched_from_outside(scene: Scene) -> None:
    job, watcher = watch(scene)
    status, log = finish(watcher)
    assert (status, job.wait()) == (0, -signal.SIGKILL)
    assert "OOM killer ended it" in log
    scene.check_dumps("limit", "death")


def reaper_comes_first(scene: Scene) -> None:
    job, watcher = watch(scene, "--limit", "100%")
    while not any(scene.out.glob("*.baseline")):
        time.sleep(0.1)
    watcher.send_signal(signal.SIGSTOP)
    while not scene.oom_kills():
        time.sleep(0.1)
    time.sleep(4)
    watcher.send_signal(signal.SIGCONT)
    assert "its memory is missing" in finish(watcher)[1]
    assert job.wait() == -signal.SIGKILL
    assert not list(scene.out.glob("*death.dump"))


def page_cache_is_no_pressure(scene: Scene) -> None:
    source = f"""
import os, time
held = bytearray(b'x') * {LIMIT // 4}
with open('/tmp/data', 'wb') as file:
    for _ in range({LIMIT // 2**23}):
        file.write(bytes(2**23))
        os.fsync(file.fileno())
time.sleep(2)
"""
    assert scene.run("-c", source) == (0, "")
    assert not scene.out.exists()


def attach_near_limit(scene: Scene) -> None:
    """The job's heap is several times the room that is left, and heapscope runs in the job's cgroup."""
    source = f"""
import sys, time
batches = [str(number) * 50 for number in range(10**5, 10**5 + {LIMIT * 7 // 10 // 360})]
print(file=sys.stderr)
time.sleep(3600)
"""
    job = scene.start("python3", "-c", source)
    assert job.stderr and job.stderr.readline()
    status, _ = finish(scene.start("heapscope", "attach", job.pid, "--max-pause", "100", "-o", scene.out))
    is_alive = job.poll() is None
    job.kill()
    assert (status, is_alive, scene.oom_kills()) == (0, True, 0)
    assert "__main__.batches" in scene.out.read_text()


def disk_is_full(scene: Scene) -> None:
    mount("tmpfs", scene.out, "size=1m")
    status, log = scene.run("-c", "import os; os.abort()")
    assert status == -signal.SIGABRT
    assert "is full" in log
    assert not list(scene.out.iterdir())


def yama_run(scene: Scene) -> None:
    YAMA.write_text("1")
    killed_alone(scene, user=NOBODY)


def yama_attach(scene: Scene) -> None:
    YAMA.write_text("1")
    job = scene.start("python3", "-c", "import time; time.sleep(60)", user=NOBODY)
    time.sleep(1)
    results = [
        finish(scene.start("heapscope", command, job.pid, user=NOBODY)) for command in ("attach", "watch")
    ]
    job.kill()
    assert all(status == 1 and "ptrace_scope" in log for status, log in results)


def yama_python_api(scene: Scene) -> None:
    YAMA.write_text("1")
    source = "import heapscope; batches = [bytes(2**20) + b'x']; assert 'batches' in str(heapscope.report())"
    assert finish(scene.start("python3", "-c", source, user=NOBODY))[0] == 0
    assert scene.run("-c", source, user=NOBODY)[0] == 0


EVERYWHERE: list[Callable[[Scene], None]] = [
    killed_alone,
    killed_alone_fast,
    page_cache_is_no_pressure,
    attach_near_limit,
]
V2_ONLY: list[Callable[[Scene], None]] = [
    killed_as_group,
    killed_as_group_fast,
    worker_killed,
    watched_from_outside,
    reaper_comes_first,
    disk_is_full,
    yama_run,
    yama_attach,
    yama_python_api,
]


def passes(scenario: Callable[[Scene], None]) -> bool:
    print(f"{scenario.__name__}, cgroups {sys.argv[1]}:")
    YAMA.write_text("0")
    try:
        scenario(Scene(scenario.__name__))
    except Exception:
        print(f"{traceback.format_exc()}  FAILED")
        return False
    print("  passed")
    return True


def main() -> None:
    os.environ.update(PATH="/usr/bin", PYTHONPATH="/opt", HOME="/tmp")
    os.chdir("/tmp")
    mount("proc", "/proc")
    mount("sysfs", "/sys")
    if not Path("/dev/null").exists():
        mount("devtmpfs", "/dev")
    Path("/dev/stdin").symlink_to("/proc/self/fd/0")
    if IS_V2:
        mount("cgroup2", CGROUPS)
        (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    else:
        mount("cgroup", CGROUPS, "memory")
    print("Linux", os.uname().release)
    scenarios = EVERYWHERE + (V2_ONLY if IS_V2 else [])
    by_name = {each.__name__: each for each in scenarios}
    results = [passes(by_name[name]) for name in sys.argv[2:] or by_name if name in by_name]
    print("every scenario passed" if results and all(results) else "some scenario failed", flush=True)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
    os.sync()
    ctypes.CDLL(None).reboot(REBOOT)
