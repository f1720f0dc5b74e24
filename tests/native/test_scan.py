"""The native scan, on a C++ library whose every block has a known owner."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import cores, elf
from support.program import rows_naming

MIB = 2**20
SETUP = """
import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_void_p, py_object

library = ctypes.CDLL({library!r})
for name, arguments in dict(
    new_picture=[c_size_t], share_picture=[c_void_p, c_int], register_picture=[c_void_p], new_box=[c_void_p],
    new_stale_vector=[c_void_p], fill_cache=[c_size_t], record=[c_size_t], lose=[c_size_t],
).items():
    getattr(library, name).argtypes, getattr(library, name).restype = arguments, c_void_p
api = ctypes.pythonapi
api.PyCapsule_New.argtypes, api.PyCapsule_New.restype = [c_void_p, c_char_p, c_void_p], py_object
api.PyCapsule_GetPointer.argtypes, api.PyCapsule_GetPointer.restype = [py_object, c_char_p], c_void_p
MIB = 2**20

def wrap(address):
    return api.PyCapsule_New(address, None, None)

def unwrap(capsule):
    return api.PyCapsule_GetPointer(capsule, None)

def picture(size):
    return wrap(library.new_picture(size))

def box(content):
    api.Py_IncRef(py_object(content))
    return wrap(library.new_box(id(content)))
"""
OWNERS = """
pictures = [picture(MIB) for _ in range(12)]
for each in pictures:
    library.register_picture(unwrap(each))
stale = [wrap(library.new_stale_vector(unwrap(each))) for each in pictures]
original = picture(5 * MIB)
distant = wrap(library.share_picture(unwrap(original), 3))
boxed = box([bytes(3 * MIB)])
exact = [bytes(2 * MIB)]
also_boxed = box(exact)
for _ in range(70):
    library.fill_cache(100_000), library.record(60_000)
del each
"""
UNSET_FIELDS = """
import decimal
api.malloc.restype = c_void_p
block = api.malloc(4 * MIB)
owner = wrap(library.new_box(block))
numbers = [decimal.Decimal("7" * 500) for _ in range(50)]
for index, leftover in enumerate([block] + [int.from_bytes(b"old text", "little")] * 49):
    c_void_p.from_address(id(numbers[index]) + decimal.Decimal.__basicsize__ - 8).value = leftover
"""


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    library = tmp_path_factory.mktemp("extension") / "libsample.so"
    source = Path(__file__).with_name("extension.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", "-s", "-o", library, source], check=True)
    return SETUP.format(library=str(library))


@pytest.fixture(scope="module")
def job(start_module_job, each_python, setup):
    return start_module_job(each_python, setup + OWNERS)


@pytest.fixture(scope="module")
def report(heapscope, job):
    return heapscope.attach(job)


def total(report, name, measure="native_bytes", key="holders"):
    return sum(row[measure] for row in rows_naming(report, name, key))


def about(size):
    return pytest.approx(size, rel=0.02)


def findings(report):
    return {finding["kind"]: finding for finding in report["findings"]}


def test_a_variable_has_its_blocks_though_a_registry_and_stale_pointers_lead_there(report):
    (row,) = rows_naming(report, "pictures")
    assert (row["path"], row["also_held_by"]) == ("__main__.pictures", [])
    assert row["native_bytes"] == about(12 * MIB)
    assert 0 < row["host_bytes"] - row["native_bytes"] < 4096
    assert total(report, "stale") < 4096
    assert sum(row["native_bytes"] for row in report["holders"]) == report["totals"]["native_bytes"]
    assert not report["findings"]
    assert not report["warnings"]


def test_a_stale_pointer_in_a_field_that_its_type_leaves_unset_takes_nothing(
    heapscope, start_job, one_python, setup
):
    """A long Decimal does not use the inline digits that end it."""
    job = start_job(one_python, setup + UNSET_FIELDS)
    report = heapscope.attach(job)
    assert total(report, "owner") == about(4 * MIB)
    assert total(report, "numbers") < MIB // 4


def test_a_counted_block_is_shared_however_far_its_second_owner_is(report):
    (row,) = (row for row in rows_naming(report, "original") if row["native_bytes"] > MIB)
    assert {row["path"], *row["also_held_by"]} == {"__main__.original", "__main__.distant"}
    assert row["native_bytes"] == about(5 * MIB)


def test_a_scanned_edge_names_only_what_no_exact_edge_keeps(report):
    assert total(report, "boxed", "host_bytes") == about(3 * MIB)
    (row,) = rows_naming(report, "exact")
    assert (row["path"], row["also_held_by"], row["native_bytes"]) == ("__main__.exact", [], 0)


@pytest.mark.parametrize(("name", "size"), [("Cache", 7_000_000), ("Recorder", 4_200_000)])
def test_what_a_global_or_a_thread_keeps_is_named_for_its_library_and_type(report, name, size):
    (row,) = (row for row in report["holders"] if row["path"] == f"<libsample.so sample::{name}>")
    assert (row["root"], row["native_bytes"], row["host_bytes"]) == ("native", about(size), about(size))


def test_the_reader_is_told_what_was_scanned(heapscope, job, tmp_path):
    assert re.search(r"__main__\.pictures .*12 MiB native, by scan", heapscope.run("attach", job.pid).stdout)
    shown = heapscope.run("show", job.pid, "__main__.pictures").stdout
    assert re.search(r"Native blocks .*scanning.*\n.*12 MiB .*blocks of PyCapsule", shown)
    assert "sample::Picture" in heapscope.run("show", job.pid, "__main__.pictures", "--top", "0").stdout
    heapscope.run("attach", job.pid, "--format", "pprof", "-o", tmp_path / "profile")
    assert b"native_bytes" in gzip.decompress((tmp_path / "profile").read_bytes())


def large_rows(report):
    rows = [row for row in report["holders"] if row["native_bytes"] > MIB and "python" not in row["path"]]
    assert len(rows) >= 4
    return {row["path"]: row["native_bytes"] for row in rows}


@pytest.mark.parametrize("source", ["dump", "gcore", "gdb"])
def test_every_source_gives_the_same_owners(heapscope, job, report, tmp_path, source):
    path = tmp_path / source
    cores.allow_any_tracer(job)
    if source == "gdb":
        cores.gdb(heapscope, f"heapscope report --format json --top 0 -o {path}", arguments=["-p", job.pid])
        other = json.loads(path.read_text())
    else:
        cores.gcore(heapscope, job, path) if source == "gcore" else heapscope.run("dump", job.pid, "-o", path)
        other = heapscope.json("core", path)
    assert large_rows(other) == large_rows(report)


def test_blocks_that_nothing_points_to_are_lost(heapscope, start_job, one_python, setup):
    report = heapscope.attach(start_job(one_python, setup + "for _ in range(800): library.lose(100_000)"))
    finding = findings(report)["native-lost"]
    assert finding["path"] == "<lost by native code>"
    assert re.search(r"blocks of 100,0\d\d bytes", finding["message"])
    assert total(report, "lost by native code") == about(80_000_000)


LEAK = """
def leak(count, make):
    for _ in range(count):
        api.Py_IncRef(py_object(make()))
"""


@pytest.mark.parametrize(
    ("kind", "count", "make"),
    [("bytes", 40, "bytes(MIB)"), ("list", 40, "[bytes(MIB)]"), ("float", 600_000, "float(len(LONG))")],
)
def test_a_missed_decref_is_named_with_its_type_and_count(
    heapscope, start_job, each_python, setup, kind, count, make
):
    job = start_job(each_python, f"{setup}{LEAK}\nLONG = 'ab'\nleak({count}, lambda: {make})")
    report = heapscope.attach(job)
    assert list(findings(report)) == ["references-leaked"]
    said = re.match(rf"([\d,]+) {kind} objects", report["findings"][0]["message"])
    # A stale pointer to the last few hides them, and the interpreter keeps a few of its own.
    assert int(said[1].replace(",", "")) == pytest.approx(count, rel=0.01, abs=10)


def test_objects_that_native_memory_points_to_are_not_called_leaked(heapscope, start_job, one_python, setup):
    report = heapscope.attach(start_job(one_python, setup + "boxes = [box(bytes(MIB)) for _ in range(40)]"))
    assert not report["findings"]
    assert total(report, "boxes", "host_bytes") == about(40 * MIB)


def test_native_bytes_grow_with_their_variable(heapscope, start_job, one_python, setup, tmp_path):
    job = start_job(one_python, setup + "pictures = []")
    for look in range(5):
        job.run("pictures += [picture(MIB) for _ in range(10)]")
        heapscope.run("dump", job.pid, "-o", tmp_path / str(look))
    report = heapscope.json("diff", *sorted(tmp_path.iterdir()))
    assert total(report, "pictures", key="growth") == about(40 * MIB)
    assert [finding["path"] for finding in report["findings"]] == ["__main__.pictures"]


def test_a_dump_without_all_globals_accuses_nobody_and_says_why(
    heapscope, start_job, one_python, setup, tmp_path
):
    job = start_job(one_python, setup + "for _ in range(800): library.lose(100_000)\nkept = picture(4 * MIB)")
    heapscope.run("dump", job.pid, "-o", tmp_path / "new")
    dump = elf.Core.load(tmp_path / "new")
    older = [note for note in dump.notes if b"all-globals" not in note.content]
    assert len(older) == len(dump.notes) - 1
    (tmp_path / "old").write_bytes(bytes(elf.Core(dump.machine, older, dump.segments)))
    report = heapscope.json("core", tmp_path / "old")
    assert not report["findings"]
    assert not rows_naming(report, "lost by native code")
    assert any("older heapscope" in warning for warning in report["warnings"])
    assert total(report, "kept") == about(4 * MIB)
