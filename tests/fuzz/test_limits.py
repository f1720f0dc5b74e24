"""Absurd heaps and dumps get an answer or a refusal, within a cap on memory and processor time."""

import dataclasses
import json
import resource

import pytest
from support import elf
from support.cores import require_program
from support.program import held_by, rows_naming

TIB = 2**40
# Far from anything that a process maps.
VACANT = 0x2000_0000_0000

PRELUDE = """
import collections, ctypes, gc, mmap
gc.disable()
planted = [bytes(5_000_000)]

def words(thing):
    return ctypes.cast(id(thing), ctypes.POINTER(ctypes.c_uint64))

def reserve(size):
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_int64
    no_reserve = 0x4000
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve
    access = mmap.PROT_READ | mmap.PROT_WRITE
    return libc.mmap(None, ctypes.c_size_t(size), access, flags, -1, ctypes.c_long(0))
"""


def capped(heapscope, *arguments, status=0):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    done = heapscope.run(*arguments, "--format", "json", "--top", "0", status=status, preexec_fn=cap)
    return done.stderr if status else json.loads(done.stdout)


def reserve(job):
    address = job.eval(f"reserve({4 * TIB})")
    if address == -1:
        pytest.skip("this machine does not overcommit memory")
    return address


def has_planted(report):
    return sum(row["host_bytes"] for row in rows_naming(report, "planted")) >= 5_000_000


# A word's index is its place in the object on every CPython: the count, the type, the length, and so on.
DAMAGE = {
    "list": "bad = [1, 2]; words(bad)[2] = words(bad)[4] = 2**60",
    "tuple": "bad = tuple([[], []]); words(bad)[2] = 2**60",
    "bytes": "bad = bytes(1000); words(bad)[2] = 2**60",
    "str": "bad = 'x' * len(planted) * 1000; words(bad)[2] = 2**60",
    "dict": "bad = {1: []}; words(bad)[2] = 2**60",
    "set": "bad = {1, 2}; words(bad)[4] = 2**60 - 1",
    "deque that loops": """
        bad = collections.deque(range(200))
        left = words(bad)[3]
        ctypes.c_uint64.from_address(left + 65 * 8).value = left
        words(bad)[2] = 2**60
    """,
    "collector's list that loops": "bad = []; after = [[]]; words(bad)[-2] = id(bad) - 16",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_object_gets_a_warning(heapscope, start_job, one_python, damage):
    job = start_job(one_python, PRELUDE)
    job.run(DAMAGE[damage])
    report = capped(heapscope, "attach", job.pid)
    assert any("being changed" in warning for warning in report["warnings"])
    assert has_planted(report)
    assert report["totals"]["host_bytes"] < 100_000_000


def test_a_list_that_claims_terabytes_of_untouched_memory(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, PRELUDE)
    job.run(f"bad = [1]; words(bad)[2] = words(bad)[4] = 2**35; words(bad)[3] = {reserve(job)}")
    heapscope.run("dump", job.pid, "-o", tmp_path / "dump")
    report = capped(heapscope, "core", tmp_path / "dump")
    assert any("Part of the list" in warning for warning in report["warnings"])
    assert has_planted(report)


def test_untouched_terabytes_are_not_searched_for_tensors(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, PRELUDE + "import torch; weights = torch.ones(1000)")
    reserve(job)
    heapscope.run("dump", job.pid, "-o", tmp_path / "dump")
    for arguments in (["attach", job.pid], ["core", tmp_path / "dump"]):
        assert held_by(capped(heapscope, *arguments), "weights") == (4000, 0)


@pytest.fixture(scope="module")
def edited(heapscope, start_module_job, one_python, tmp_path_factory):
    """edited(notes) reports on a real dump to which those were added."""
    require_program("zstd")
    path = tmp_path_factory.mktemp("edited") / "dump"
    heapscope.run("dump", start_module_job(one_python, PRELUDE).pid, "-o", path)
    sound = elf.Core.load(path)

    def report(notes, segments=(), status=0):
        kinds = {note.type for note in notes} & {elf.RESIDENT}
        kept = [note for note in sound.notes if note.type not in kinds]
        kept[-1:-1] = notes
        mappings = [note for note in kept if note.type == elf.MAPPING]
        kept = [note for note in kept if note.type != elf.MAPPING]
        kept[-1:-1] = sorted(mappings, key=lambda note: int.from_bytes(note.content[:8], "little"))
        path.write_bytes(bytes(dataclasses.replace(sound, notes=kept, segments=[*sound.segments, *segments])))
        return capped(heapscope, "core", path, status=status)

    return report


def resident(size):
    return elf.Note(elf.RESIDENT, elf.fields(1, VACANT, VACANT + size))


def test_terabytes_of_resident_memory_are_counted(edited):
    assert edited([resident(6 * TIB)])["memory"]["rss"] == 6 * TIB


def test_more_resident_memory_than_can_be_counted_is_refused(edited):
    assert "damaged dump" in edited([resident(64 * TIB)], status=1)


def test_a_worker_that_claims_to_have_copied_terabytes(edited):
    child = elf.Note(elf.CHILD, elf.fields(2, 1, b"worker", True, 0, 0, 0, 1, VACANT, VACANT + TIB))
    assert has_planted(edited([child]))


@pytest.mark.parametrize(
    "note",
    [
        elf.warning("Again."),
        elf.Note(elf.THREAD, elf.fields(1, 0, 0)),
        elf.Note(elf.CHILD, elf.fields(2, 1, b"", False, 0, 0, 0, 0)),
        elf.Note(elf.GPU, elf.fields(b"cuda:0", 0, 0)),
        elf.Note(elf.MODULE, elf.fields(b"", 2**47, 2**47, 0, -1, False)),
    ],
    ids=["warnings", "threads", "children", "gpus", "modules"],
)
def test_impossibly_many_notes_of_a_kind_are_refused(edited, note):
    assert "damaged dump" in edited([note] * 200_000, status=1)


def test_many_threads_and_many_mappings_do_not_multiply(edited):
    count = 400_000
    starts = range(VACANT, VACANT + count * elf.PAGE, elf.PAGE)
    mappings = [elf.Note(elf.MAPPING, elf.fields(at, at + elf.PAGE, 1, 0, b"", 0, 0)) for at in starts]
    threads = [elf.Note(elf.THREAD, elf.fields(1, VACANT, 0))] * 60_000
    assert has_planted(edited([*mappings, *threads, resident(count * elf.PAGE)]))


def test_resident_terabytes_are_not_searched_for_allocators(edited):
    mapping = elf.Note(elf.MAPPING, elf.fields(VACANT, VACANT + TIB, 3, 0, b"", 0, 0))
    report = edited([mapping, resident(TIB)], segments=[elf.Segment(VACANT, TIB, b"")])
    assert has_planted(report)
