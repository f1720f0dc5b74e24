"""The start-up hook catches out-of-memory exceptions, and disturbs nothing."""

import pytest

TRAIN = """
def train(error):
    batches = [bytearray(100_000) for _ in range(50)]
    raise error
"""
FAILURES = {
    "wrapped": """
try:
    train(MemoryError())
except MemoryError as error:
    raise ValueError("step failed") from None
""",
    "cuda": """
class OutOfMemoryError(RuntimeError): pass
train(OutOfMemoryError("Tried to allocate 2.00 GiB"))
""",
    "excepthook replaced": """
sys.excepthook = lambda *_: print("mine")
train(MemoryError())
""",
    "caught, then exit": """
try:
    train(MemoryError())
except Exception:
    sys.exit(1)
""",
    "caught, then the exit built-in": """
try:
    train(OSError(12, "Cannot allocate memory"))
except Exception:
    exit(code=1)
""",
    "thread": """
import threading
thread = threading.Thread(target=train, args=[MemoryError()])
thread.start()
thread.join()
os._exit(1)
""",
    "group": """
try:
    train(MemoryError())
except MemoryError as error:
    errors = [KeyError(), error]
if sys.version_info < (3, 11):
    class ExceptionGroup(Exception):
        exceptions = tuple(errors)
raise ExceptionGroup("tasks", errors)
""",
}


@pytest.mark.parametrize("name", FAILURES)
def test_the_failing_frames_variable_is_named(jobs, name):
    output, log = jobs.run(TRAIN + FAILURES[name], status=1)
    report = jobs.report("exception")
    assert report["holders"][0]["path"] == "train().batches"
    assert "ran out of memory" in log
    assert ("mine" in output) == (name == "excepthook replaced")
    assert ("Traceback" in log) == (not name.startswith(("excepthook replaced", "caught")))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_an_exception_that_ends_a_multiprocessing_process(jobs, each_python, method):
    jobs.python = each_python
    source = f"""{TRAIN}
import multiprocessing
def recover():
    try:
        train(MemoryError())
    except MemoryError:
        print(multiprocessing.current_process().name)
if __name__ == "__main__":
    for target, arguments in [(recover, []), (train, [KeyError()]), (train, [MemoryError()])]:
        process = multiprocessing.get_context({method!r}).Process(target=target, args=arguments)
        process.start()
        process.join()
    sys.exit(process.exitcode)
"""
    output, log = jobs.run(source, status=1)
    assert jobs.report("exception")["holders"][0]["path"] == "train().batches"
    assert output.endswith("Process-1\n")
    assert "sitecustomize" not in log


def test_it_works_when_small_objects_have_taken_all_the_memory(jobs, each_python):
    jobs.python = each_python
    source = """
        import resource
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 30 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
        def train():
            batches = [None] * 1_000_000
            for index in range(len(batches)):
                batches[index] = str(index) * 9
        train()
    """
    jobs.run(source, status=1)
    assert jobs.report("exception")["holders"][0]["path"] == "train().batches"


@pytest.mark.parametrize(
    ("ending", "options", "status"),
    [
        ("train(KeyError())", [], 1),
        ("try: train(MemoryError())\nexcept MemoryError: sys.exit(0)", [], 0),
        ("train(MemoryError())", ["--no-hook"], 1),
        ("print(sys.excepthook is sys.__excepthook__, sys.exit, exit, quit); exit(3)", [], 3),
    ],
)
def test_other_endings_look_as_they_do_alone(jobs, ending, options, status):
    supervised = jobs.run(TRAIN + ending, *options, status=status)
    assert supervised == jobs.finish(jobs.spawn(jobs.python, jobs.script(TRAIN + ending)), status)
    assert not jobs.out.exists()


def test_the_users_sitecustomize_and_its_hook_still_work(jobs, each_python, tmp_path):
    jobs.python = each_python
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys\nsys.excepthook = lambda *_: print('mine')")
    source = f"import sitecustomize; print(sitecustomize.__file__, sys.path){TRAIN}train(MemoryError())"
    environment = {"PYTHONPATH": str(tmp_path / "site")}
    output, _ = jobs.run(source, status=1, env=environment)
    assert output == jobs.finish(jobs.spawn(each_python, jobs.script(source), env=environment), 1)[0]
    assert output.endswith("mine\n")
    assert jobs.files("*-exception.dump")


@pytest.mark.parametrize(
    ("message", "is_about_memory"),
    [
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED", True),
        ("Out of memory", True),
        ("HIP error: hipErrorOutOfMemory", True),
        ("backend failed with error: 39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)", True),
        ("NCCL error\nLast error:\nFailed to CUDA calloc 10485760 bytes", True),
        ("unable to write to file </torch_71_2914_0>: No space left on device (28)", True),
        ("PytorchStreamWriter failed writing file data/0: No space left on device", False),
    ],
)
def test_each_librarys_words_for_it_are_known(jobs, message, is_about_memory):
    jobs.run(f"raise RuntimeError({message!r})", status=1)
    assert len(jobs.files("*.dump")) == is_about_memory


def test_a_hook_that_is_shadowed_is_said_to_be(jobs, tmp_path):
    (tmp_path / "sitecustomize.py").touch()
    script = jobs.script("import time; time.sleep(2); raise MemoryError")
    process = jobs.spawn(*jobs.prefix(), "env", f"PYTHONPATH={tmp_path}", jobs.python, script)
    assert "without the start-up hook" in jobs.finish(process, 1)[1]
