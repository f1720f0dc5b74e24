"""A snapshot is exact, leaves payloads out, and costs the process no memory."""

import errno
import mmap
import os
import signal
from pathlib import Path

import pytest
from support.driver import Driver, need_command, proc_bytes, state, wait_until
from support.seccomp import failing

MIB = 2**20
PAGE = mmap.PAGESIZE
HELPERS = """
    import ctypes, mmap, os, threading, time
    def address(buffer):
        return ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    def pointers(size):
        return bytearray(id(int).to_bytes(8, "little")) * (size // 8)
    def spans(tensors):
        return [(t.data_ptr(), t.data_ptr() + t.numel() * t.element_size()) for t in tensors]
"""


@pytest.fixture
def driver(heapscope):
    with Driver(heapscope) as started:
        yield started


@pytest.fixture(scope="module")
def torch_job(start_module_job, each_python):
    job = start_module_job(each_python, "import torch")
    job.run(HELPERS)
    return job


@pytest.fixture
def job(start_job, one_python):
    return start_job(one_python, HELPERS)


def overlap(ranges, start, end):
    return sum(max(0, min(end, high) - max(start, low)) for low, high in ranges)


def inner_pages(start, end):
    return -(-start // PAGE) * PAGE, end // PAGE * PAGE


def settle(job):
    wait_until(lambda: state(job.pid) == "S")


def assert_exact(driver, job, *command):
    """Takes a snapshot of the stopped job, and compares all that it copied with the job itself."""
    os.kill(job.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: state(job.pid) == "T")
        snapshot = driver.do(*command)
        assert (snapshot["missing"], snapshot["warnings"]) == (0, 0)
        with Path(f"/proc/{job.pid}/mem").open("rb", buffering=0) as memory:
            for start, end in snapshot["copied"]:
                same = driver.read(start, end - start) == os.pread(memory.fileno(), end - start, start)
                assert same, f"{start:#x}-{end:#x} differs"
        return snapshot
    finally:
        os.kill(job.pid, signal.SIGCONT)


def assert_has_tables(driver, job):
    """Every page of the job's `tables` is there. They hold pointers, so they are not taken for data."""
    word = job.eval("id(int)").to_bytes(8, "little")
    for start, size in job.eval("[(address(table), len(table)) for table in tables]"):
        assert driver.read(start, size) == word * (size // 8)


def test_payloads_are_left_out_and_all_else_is_exact(driver, torch_job):
    torch_job.run("""
        tensors = [torch.ones(size) for size in [2**22] * 4 + [2**14] * 100 + [5000] * 100]
        tables = [pointers(size) for size in [2**22] + [2**16] * 20]
    """)
    snapshot = assert_exact(driver, torch_job, "snapshot", torch_job.pid)
    assert_has_tables(driver, torch_job)
    for start, end in torch_job.eval("spans(tensors)"):
        low, high = inner_pages(start, end)
        assert overlap(snapshot["copied"] + snapshot["untouched"], low, high) == 0
        assert overlap(snapshot["resident"], low, high) == high - low
        assert driver.read(low, 1) is None
        assert driver.read(start - 16, 16) is not None, "its chunk's header"


def test_objects_that_the_survey_leapt_over_are_planned_as_objects(driver, torch_job):
    """Or they would be searched for payloads once more, in the pause."""
    torch_job.run("""
        region = mmap.mmap(-1, 2**24, flags=mmap.MAP_PRIVATE)
        region[:] = b"x" * (5 * 2**20) + id(int).to_bytes(8, "little") * (11 * 2**17)
    """)
    start = torch_job.eval("address(region)") + 5 * MIB
    objects = driver.do("plan", torch_job.pid)["objects"]
    torch_job.run("del region")
    assert overlap(objects, start, start + 11 * MIB) == 11 * MIB


def test_a_payload_that_became_objects_after_the_plan_is_copied(driver, torch_job):
    torch_job.run("tensors = [torch.ones(2**14) for _ in range(400)]")
    old = torch_job.eval("spans(tensors)")
    driver.do("plan", torch_job.pid)
    torch_job.run("del tensors; tables = [pointers(2**16) for _ in range(400)]")
    reused = torch_job.eval("[address(table) for table in tables]")
    assert any(overlap(old, start, start + 2**16) for start in reused), "malloc reused nothing"
    assert_exact(driver, torch_job, "copy", 0)
    assert_has_tables(driver, torch_job)


def test_payloads_made_after_the_plan_are_left_out(driver, torch_job):
    driver.do("plan", torch_job.pid)
    torch_job.run("tensors = [torch.ones(2**24) for _ in range(4)]")
    snapshot = assert_exact(driver, torch_job, "copy", 0)
    spans = torch_job.eval("spans(tensors)")
    torch_job.run("del tensors")
    assert sum(overlap(snapshot["copied"], *inner_pages(*span)) for span in spans) == 0


def test_a_later_look_surveys_only_a_job_that_has_grown_and_is_exact_either_way(driver, torch_job):
    torch_job.run("tensors = [torch.ones(2**14) for _ in range(40)]")
    assert_exact(driver, torch_job, "look", torch_job.pid)
    surveys = driver.do("close", 0)["surveys"]
    torch_job.run("del tensors; tables = [pointers(2**16) for _ in range(40)]")
    assert_exact(driver, torch_job, "look", torch_job.pid)
    assert_has_tables(driver, torch_job)
    assert driver.do("close", 0)["surveys"] == surveys

    torch_job.run("tensors = [torch.ones(2**18) for _ in range(40)]; tables.append(pointers(2**26))")
    snapshot = assert_exact(driver, torch_job, "look", torch_job.pid)
    assert_has_tables(driver, torch_job)
    assert driver.do("close", 0)["surveys"] > surveys
    spans = torch_job.eval("spans(tensors)")
    torch_job.run("del tensors, tables")
    assert sum(overlap(snapshot["copied"], *inner_pages(*span)) for span in spans) == 0


def test_a_later_look_leaves_out_blocks_that_have_replaced_others(driver, job):
    load = "shard = None; shard = [bytearray(os.urandom(2**20)) * size for size in {}]"
    for sizes in (40, 50), (45, 45):
        job.run(load.format(sizes))
        snapshot = assert_exact(driver, job, "look", job.pid)
        spans = job.eval("[(address(blob), address(blob) + len(blob)) for blob in shard]")
        assert sum(overlap(snapshot["copied"], *span) for span in spans) < MIB


def test_a_later_look_copies_an_empty_table_that_has_begun_to_fill(driver, job):
    job.run("table = bytearray(2**25); table[:] = bytes(2**25)")
    place = job.eval("address(table)") + 2**24 + 2**19 + 2**16
    assert not overlap(assert_exact(driver, job, "look", job.pid)["copied"], place, place + 8)
    job.run("start = 2**24 + 2**19 + 2**16; table[start : start + 8] = pointers(8)")
    assert overlap(assert_exact(driver, job, "look", job.pid)["copied"], place, place + 8)


def test_between_looks_the_kernel_may_take_the_copys_memory(driver, job):
    job.run("tables = [pointers(2**27)]")
    for _ in range(2):
        assert_exact(driver, job, "look", job.pid)
        driver.do("close", 0)
        assert proc_bytes(driver.pid, "Anonymous") - proc_bytes(driver.pid, "LazyFree") < 2**25


SPARSE = """
    sparse = mmap.mmap(-1, 2**26, flags=mmap.MAP_PRIVATE)
    sparse.madvise(mmap.MADV_NOHUGEPAGE)
    sparse[2**25] = 7
    sum(sparse[index] for index in range(0, 2**24, 4096))  # maps the kernel's page of zeros
    tables = [pointers(2**20)]
"""


@pytest.mark.parametrize("lacking", [(), ("ioctl", "openat2"), ("process_vm_readv",)], ids=str)
def test_nothing_is_faulted_in_and_resident_memory_is_the_kernels(heapscope, job, lacking):
    job.run(SPARSE)
    start = job.eval("address(sparse)")
    settle(job)
    before = proc_bytes(job.pid, "Rss")
    with Driver(heapscope, preexec_fn=failing(errno.ENOSYS, *lacking)) as driver:
        snapshot = driver.do("snapshot", job.pid)
        assert driver.read(start + 2**25 - PAGE, PAGE + 2) == bytes(PAGE) + b"\7\0"
        assert proc_bytes(job.pid, "Rss") == before
        assert_has_tables(driver, job)
    assert overlap(snapshot["copied"], start + 2**24, start + 2**26) == PAGE
    assert overlap(snapshot["resident"], start, start + 2**26) == PAGE
    assert snapshot["rss"] == pytest.approx(before, abs=16 * PAGE)


def test_without_a_pagemap(heapscope, job):
    job.run(SPARSE)
    hide = f'mount --bind /dev/null /proc/{job.pid}/pagemap && exec "$0"'
    with Driver(heapscope, prefix=need_command("unshare", "--mount", "sh", "-c", hide)) as driver:
        snapshot = assert_exact(driver, job, "snapshot", job.pid)
        assert_has_tables(driver, job)
        assert driver.read(job.eval("address(sparse)") + 2**25, 1) == b"\7"
    assert snapshot["resident"] == []


def test_pages_shared_with_a_fork_stay_shared(driver, job):
    job.run("""
        tables = [pointers(2**26)]
        if not os.fork():
            time.sleep(600)
    """)
    before = proc_bytes(job.pid, "Private_Dirty")
    driver.do("snapshot", job.pid)
    assert proc_bytes(job.pid, "Private_Dirty") < before + 8 * MIB
    assert_has_tables(driver, job)


def test_files_are_read_from_disk_even_after_the_exit(driver, job, tmp_path):
    (tmp_path / "data").write_bytes(b"f" * 4 * MIB)
    job.run(f"""
        with open({str(tmp_path / "data")!r}, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        mapped[0] = ord("w")
        shared = mmap.mmap(-1, 2**20)
        shared[:] = bytes(2**20)
    """)
    mapped, shared = job.eval("address(mapped), address(shared)")
    function = job.eval("ctypes.cast(ctypes.pythonapi.PyList_New, ctypes.c_void_p).value")
    code = bytes(job.eval(f"list(ctypes.string_at({function}, 64))"))
    snapshot = driver.do("snapshot", job.pid)
    job.process.kill()
    job.process.wait()
    assert driver.read(mapped, 4 * MIB) == b"w" + b"f" * (4 * MIB - 1)
    assert driver.read(function, 64) == code
    assert overlap(snapshot["copied"], mapped, mapped + 4 * MIB) == PAGE
    assert driver.read(shared, 1) is None
    assert overlap(snapshot["resident"], shared, shared + MIB) == MIB


def test_the_copy_is_of_one_instant(driver, job):
    job.run("""
        counters = memoryview(bytearray(b"\\1" * 2**25)).cast("Q")
        counters[0] = counters[-1] = 0
        def count():
            while True:
                counters[0] += 1
                counters[-1] += 1
        threading.Thread(target=count, daemon=True).start()
    """)
    start = job.eval("address(counters)")
    seen = set()
    for _ in range(10):
        driver.do("snapshot", job.pid)
        first, last = (int.from_bytes(driver.read(start + at, 8), "little") for at in (0, 2**25 - 8))
        assert first - last in (0, 1)
        seen.add(first)
    assert len(seen) > 1


def test_threads_have_their_registers(driver, job):
    job.run("other = threading.Thread(target=time.sleep, args=[600], daemon=True); other.start()")
    other, handle = job.eval("other.native_id, other.ident")
    snapshot = driver.do("snapshot", other)
    threads = {thread: pointers for thread, *pointers in snapshot["threads"]}
    assert snapshot["pid"] == job.pid
    assert set(threads) == {job.pid, other}
    stack, thread_pointer = threads[other]
    assert 0 < handle - stack < MIB
    assert 0 <= thread_pointer - handle < PAGE


def test_array_data_is_left_out_unless_it_holds_objects(driver, start_job, each_python):
    job = start_job(each_python, HELPERS, needs=["numpy"])
    job.run("""
        import numpy
        plain, objects = numpy.ones(2**21), numpy.full(2**18, None)
        # A dead array's bytes linger, and still point at memory that is now another's.
        dead = [numpy.ones(2**13) for _ in range(200)]
        del dead[::2]
        tables = [pointers(2**16 - 8) for _ in range(100)]
    """)
    snapshot = assert_exact(driver, job, "snapshot", job.pid)
    plain, objects = job.eval(
        "[(each.ctypes.data, each.ctypes.data + each.nbytes) for each in (plain, objects)]"
    )
    assert overlap(snapshot["copied"], *inner_pages(*plain)) == 0
    assert overlap(snapshot["copied"], *objects) == 2**21
    assert_has_tables(driver, job)


def test_bytes_that_only_start_like_an_array_hide_nothing(driver, start_job, each_python):
    job = start_job(each_python, HELPERS, needs=["numpy"])
    job.run("""
        import numpy
        model = numpy.ones(2**13)
        tables = [pointers(2**16) for _ in range(2)]

        def words(each):
            return list((ctypes.c_uint64 * (type(each).__basicsize__ // 8)).from_address(id(each)))

        def forge(values):
            return (ctypes.c_uint64 * len(values))(*values)

        def decoy(table, field, value):
            changes = {model.ctypes.data: address(table), field: value}
            return forge([changes.get(word, word) for word in words(model)])

        no_dtype = forge([1, id(object), *words(model.dtype)[2:]])
        strides = words(model)[5]
        decoys = decoy(tables[0], id(model.dtype), address(no_dtype)), decoy(tables[1], strides, 8)
    """)
    assert_exact(driver, job, "snapshot", job.pid)
    assert_has_tables(driver, job)


def test_an_array_that_malloc_has_taken_back_hides_nothing(driver, start_job, each_python):
    """The last chunk of a fast bin starts with its own page number, which in a low heap is like a count."""
    job = start_job(each_python, HELPERS, needs=["numpy"])
    job.run("""
        import numpy
        model = numpy.ones(2**13)
        tables = [pointers(2**16)]
        map_at = ctypes.CDLL(None).mmap
        map_at.restype = ctypes.c_void_p
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON
        low = map_at(*map(ctypes.c_long, (2**31, mmap.PAGESIZE, access, flags, -1, 0)))
        ctypes.memmove(low, id(model), numpy.ndarray.__basicsize__)
        freed = (ctypes.c_uint64 * 3).from_address(low)
        freed[0], freed[2] = low >> 12, address(tables[0])
    """)
    if job.eval("low") >= 2**32:
        pytest.skip("the kernel gave no low address")
    assert_exact(driver, job, "snapshot", job.pid)
    assert_has_tables(driver, job)
