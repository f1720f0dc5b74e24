"""The CUDA allocator as heapscope reads it, against what torch says in the same process."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.gpu import FIXTURES, MIB, load_snapshot

SETTINGS = {"SIMGPU_MIB": "8192", "SIMGPU_DEVICES": "2", "SIMGPU_LAG": "1"}
CONTEXT = 256 * MIB
LOOKS = int(os.environ.get("HEAPSCOPE_TEST_GPU_LOOKS", "200"))


@pytest.fixture(scope="module")
def seen(heapscope, start_module_job, simulated_gpu, each_python, tmp_path_factory):
    gpu, folder = simulated_gpu(each_python, SETTINGS), tmp_path_factory.mktemp("states")
    job = start_module_job(
        each_python, "import torch, states; kept = states.every_state()", **gpu.job_options
    )
    with gpu.neighbour(each_python, 100) as neighbour:
        heapscope.run("dump", job.pid, "-o", folder / "dump", env=gpu.environment)
    heapscope.run("core", folder / "dump", "-o", folder / "snapshot.pickle")
    return SimpleNamespace(
        job=job,
        neighbour=neighbour,
        report=heapscope.json("core", folder / "dump"),
        path=folder / "snapshot.pickle",
        snapshot=load_snapshot(folder / "snapshot.pickle"),
        truth=job.eval("states.truth()"),
        version=tuple(map(int, job.eval("str(torch.__version__)").split(".")[:2])),
    )


def test_the_figures_are_torchs_own(seen):
    assert {gpu["device"]: gpu["allocator"] for gpu in seen.report["memory"]["gpus"]} == seen.truth[
        "allocators"
    ]
    assert seen.truth["allocators"]["cuda:0"]["pending_free"] > 0
    assert seen.truth["allocators"]["cuda:0"]["ooms"] == 2


def test_the_segments_and_blocks_are_torchs_own(seen):
    def outline(segments):
        # Only the keys that this release has are compared.
        shared = set(seen.truth["segments"][0]) & set(seen.snapshot["segments"][0]) - {"blocks", "frames"}
        assert {"device", "address", "total_size", "stream", "segment_type", "active_size"} <= shared
        return sorted(
            (
                json.dumps({key: segment[key] for key in shared}, sort_keys=True),
                [(block["size"], block["requested_size"], block["state"]) for block in segment["blocks"]],
            )
            for segment in segments
        )

    assert outline(seen.snapshot["segments"]) == outline(seen.truth["segments"])
    assert len({segment["segment_pool_id"] for segment in seen.snapshot["segments"]}) == 3
    assert any(segment["is_expandable"] for segment in seen.snapshot["segments"]) == (seen.version >= (2, 1))


def test_a_block_is_named_for_its_holder(seen):
    blocks = {block["address"]: block for each in seen.snapshot["segments"] for block in each["blocks"]}

    def names(tensor):
        return [frame["name"] for frame in blocks[seen.job.eval(f"{tensor}.data_ptr()")]["frames"]]

    assert names("kept['split_blocks'][7]") == ["__main__.kept['split_blocks']", "other tensors"]
    assert names("kept['two_devices'][1][1].weight") == ["__main__.kept['two_devices'][1]", "parameters"]
    assert names("kept['two_devices'][0][0].weight.grad")[1] == "gradients"
    assert names("kept['history'][-1]")[0] == "__main__.kept['history']"
    assert "every_state" in names("kept['history'][-1]")


def test_the_history_is_torchs_own(seen):
    def outline(events):
        return [
            (
                event["action"],
                event.get("addr"),
                event["size"],
                [(f["filename"], f["line"]) for f in event["frames"]],
            )
            for event in events
        ]

    found = [
        {
            **event,
            "frames": [frame for frame in event["frames"] if Path(frame["filename"]).suffix == ".py"][-4:],
        }
        for event in seen.snapshot["device_traces"][0]
    ]
    own = [{**event, "frames": event["frames"][-4:]} for event in seen.truth["device_traces"][0]]
    assert len(found) == 50
    assert outline(found) == outline(own)


def test_all_of_a_device_is_accounted_for(seen):
    first, second = seen.report["memory"]["gpus"]
    parts = {key: size for key, size in first["parts"].items() if size}
    assert parts["context"] == CONTEXT
    assert parts["other_processes"] == CONTEXT + 100 * MIB
    assert [other["pid"] for other in first["other_processes"]] == [seen.neighbour]
    assert parts["free"] == seen.job.eval("torch.cuda.mem_get_info(0)[0]") - parts["other_processes"]
    assert sum(parts.values()) == first["total_bytes"] == 8192 * MIB
    assert "no_tensor" not in parts
    assert second["parts"]["parameters"] == second["parts"]["gradients"] == 4 * (2 * 700 + 701 * 2000)


def test_the_pinned_cache_is_that_of_the_job(seen):
    """Before torch 2.13 its own count of what is in use is absent, or never falls."""
    pinned = seen.report["memory"]["pinned"]
    live = seen.job.eval("[each.nelement() * 4 for each in kept['pinned_cache']]")
    pending = 5 * 2 * MIB
    least = sum(1 << (size - 1).bit_length() for size in live) + pending
    # Before 2.5 a request takes any larger free block, and the cache has one of 8 MiB.
    assert pinned["allocated"] == least + (6 * MIB if seen.version < (2, 5) else 0)
    assert pinned["reserved"] > pinned["allocated"]
    if seen.truth["pinned"]:
        assert pinned["reserved"] == seen.truth["pinned"]["reserved"]
    if seen.version >= (2, 13):
        assert pinned == seen.truth["pinned"]


def test_torchs_own_tools_read_the_snapshot(seen):
    if seen.version < (2, 1):
        pytest.skip("this release's segsum divides by zero on any full segment")
    seen.job.run(
        f"import pickle, torch.cuda._memory_viz as viewer; data = pickle.load(open({str(seen.path)!r}, 'rb'))"
    )
    assert "total_reserved" in seen.job.eval("viewer.segsum(data)")


def test_no_figure_is_wrong_wherever_a_busy_job_stops(heapscope, simulated_gpu, one_python):
    driver = Path(heapscope.path).with_name("cuda-driver")
    if not driver.exists():
        pytest.skip(f"{driver} is not built")
    gpu = simulated_gpu(one_python, {})
    command = [*gpu.prefix, one_python, FIXTURES / "busy.py"]
    with subprocess.Popen(command, env=gpu.environment, stdout=subprocess.PIPE) as job:
        try:
            states = set(map(tuple, json.loads(job.stdout.readline())))
            looks = subprocess.check_output([driver, str(job.pid), str(LOOKS)], text=True).splitlines()
            whole = [heapscope.attach(job)["memory"]["gpus"][0] for _ in range(max(1, LOOKS // 200))]
        finally:
            job.kill()
    read = [tuple(map(int, look.split()[1:])) for look in looks if look.startswith("read ")]
    print(f"{len(read)} of {len(looks)} stops were read, in {len(set(read))} of {len(states)} states")
    assert {look.split()[0] for look in looks} <= {"read", "busy"}
    assert set(read) <= states
    assert len(read) > LOOKS * 0.7
    assert len(set(read)) > 10
    for figures in (each["allocator"] for each in whole):
        assert tuple(figures[key] for key in ("reserved", "allocated", "requested", "allocated")) in states


def test_another_back_end_gets_a_statement_and_no_figures(
    heapscope, start_job, simulated_gpu, one_python, tmp_path
):
    gpu = simulated_gpu(one_python, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"})
    job = start_job(one_python, "import torch; kept = torch.empty(1 << 20, device='cuda')", **gpu.job_options)
    (device,) = heapscope.attach(job)["memory"]["gpus"]
    assert (device["allocator"], device["live_tensor_bytes"], device["parts"]["cached"]) == (
        None,
        4 * MIB,
        None,
    )
    assert "cudaMallocAsync" in device["allocator_unread"]
    refusal = heapscope.run("attach", job.pid, "-o", tmp_path / "snapshot.pickle", status=1)
    assert "cudaMallocAsync" in refusal.stderr
