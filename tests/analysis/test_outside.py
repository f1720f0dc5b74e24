"""Memory outside the heap (descriptors, mappings, workers and threads), and buffers that fill."""

import pytest
from support.program import rows_naming

MIB = 2**20


def looks(heapscope, job, step, folder, count=5):
    for look in range(count):
        job.run(step)
        heapscope.run("dump", job.pid, "-o", folder / f"look{look}")
    return heapscope.json("diff", *sorted(folder.glob("look*")))


def resources(report, kind):
    return {row["path"]: (row["count"], row["bytes"]) for row in report["resources"] if row["kind"] == kind}


def test_descriptors_that_no_object_owns_are_a_finding(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, "import os")
    step = "fd = os.memfd_create('batch'); os.write(fd, bytes(4 * 2**20)); os.dup(fd)"
    report = looks(heapscope, job, step, tmp_path)
    assert resources(report, "memory_files") == {None: (5, 20 * MIB)}
    assert report["growth_summary"]["resources"]["memory_files"] == {"count": 4, "bytes": 16 * MIB}
    (finding,) = report["findings"]
    assert (finding["kind"], finding["path"], finding["grows"]) == ("files-left-open", "", True)
    assert "/memfd:batch" in finding["message"] and "os.close()" in finding["fix"]


def test_a_file_object_owns_its_deleted_file(heapscope, start_job, each_python, tmp_path):
    job = start_job(each_python, "import os, tempfile; spooled = []")
    step = "spooled.append(open(os.memfd_create('spool'), 'wb')); spooled[-1].write(bytes(4 * 2**20))"
    report = looks(heapscope, job, step, tmp_path)
    assert resources(report, "memory_files") == {"__main__.spooled": (5, 20 * MIB)}
    (finding,) = report["findings"]
    assert (finding["kind"], finding["path"]) == ("files-left-open", "__main__.spooled")
    job.run("for each in spooled: each.close()")
    assert resources(heapscope.attach(job), "memory_files") == {}


def test_a_mapping_is_its_objects_and_counts_once(heapscope, start_job, each_python, tmp_path):
    (tmp_path / "corpus").write_bytes(bytes(8 * MIB))
    job = start_job(each_python, f"""
        import mmap, os, torch
        from multiprocessing import shared_memory
        segments = [shared_memory.SharedMemory(create=True, size=3 * 2**20) for _ in range(4)]
        for each in segments:
            each.unlink()
            each.buf[:] = bytes(3 * 2**20)
        private = [mmap.mmap(-1, 5 * 2**20, flags=mmap.MAP_PRIVATE) for _ in range(2)]
        borrowed = torch.frombuffer(mmap.mmap(-1, 7 * 2**20), dtype=torch.uint8)
        clean = mmap.mmap(os.open({str(tmp_path / "corpus")!r}, os.O_RDONLY), 0, prot=mmap.PROT_READ)
        clean.read()
        del each
    """)  # fmt: skip
    report = heapscope.attach(job)
    for name, size in {"segments": 12 * MIB, "private": 10 * MIB, "borrowed": 0, "clean": 0}.items():
        rows = rows_naming(report, f"__main__.{name}")
        assert sum(row["native_bytes"] for row in rows) == pytest.approx(size, abs=MIB // 16), name
    assert resources(report, "memory_files") == {}


def test_a_page_of_objects_before_a_number_is_no_mapping(heapscope, start_job, each_python):
    """One object in 256 starts a page, and in a program at a fixed address a pointer looks like a length."""
    job = start_job(each_python, """
        import ctypes
        objects = [float(index) for index in range(300_000)]
        page = id(objects[150_000]) & -2**18
        fields = (ctypes.c_uint64 * 2)(page, 2**17)
    """)  # fmt: skip
    assert [row for row in rows_naming(heapscope.attach(job), "__main__.fields") if row["native_bytes"]] == []


def test_workers_that_pile_up_are_put_down_to_their_variable(heapscope, start_job, one_python, tmp_path):
    job = start_job(one_python, "import multiprocessing; pools = []")
    report = looks(heapscope, job, "pools.append(multiprocessing.get_context('fork').Pool(2))", tmp_path)
    assert resources(report, "workers")["__main__.pools"][0] == 10
    assert (report["findings"][0]["kind"], report["findings"][0]["path"]) == (
        "workers-pile-up",
        "__main__.pools",
    )


def test_a_threads_stack_is_counted(heapscope, start_job, one_python):
    job = start_job(one_python, """
        import threading
        def nest(depth):
            return list(map(nest, [depth - 1])) if depth else (deep.release(), threading.Event().wait())
        deep = threading.Semaphore(0)
        readers = [threading.Thread(target=nest, args=[400], daemon=True) for _ in range(3)]
        for each in readers:
            each.start(), deep.acquire()
    """)  # fmt: skip
    report = heapscope.attach(job)
    counts, sizes = zip(*resources(report, "threads").values())
    assert sum(counts) == 3
    assert 3 * 64 * 1024 < sum(sizes) <= report["memory"]["parts"]["stacks"]


@pytest.mark.parametrize(
    "make", ["numpy.zeros((64, 2**20), 'uint8')", "torch.empty(64, 2**20, dtype=torch.uint8)"]
)
@pytest.mark.slow
def test_a_buffer_that_fills_grows(heapscope, start_job, one_python, tmp_path, make):
    job = start_job(one_python, f"import numpy, torch; replay = {make}; at = 0", needs=["numpy"])
    report = looks(heapscope, job, "replay[at : at + 8] = 1; at += 8", tmp_path)
    (row,) = rows_naming(report, "replay", "growth")
    assert row["host_bytes"] + sum(row["tensor_bytes"].values()) == pytest.approx(32 * MIB, abs=4 * MIB)
    assert row["untouched_bytes"] == pytest.approx(24 * MIB, abs=4 * MIB)
    (finding,) = report["findings"]
    assert finding["path"] == "__main__.replay" and "as it fills" in finding["message"]
