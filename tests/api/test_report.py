"""The Python API, called inside real jobs."""

import stat
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support.program import held_by

pytestmark = pytest.mark.slow_on_other_pythons

KEPT_BYTES = 8 * 4096 * 4


@pytest.fixture(scope="module")
def job(start_module_job, each_python, with_package):
    source = """
        import os, heapscope
        import torch
        kept = [torch.ones(4096) for _ in range(8)]
    """
    return start_module_job(each_python, source, env=with_package)


def test_every_view_shows_the_caller_at_one_moment(job, scratch):
    job.run("passing = [torch.ones(4096) for _ in range(9)]; report = heapscope.report(top=0); del passing")
    data = job.eval("report.data")
    assert data["process"]["pid"] == job.pid
    assert held_by(data, "kept") == (KEPT_BYTES, 0)
    assert "__main__.passing" in job.eval("str(report)")
    assert "passing" in job.eval("report.html()")
    assert not list(scratch.glob("heapscope-*"))


def test_a_report_is_analysed_once_and_leaves_no_process(job, heapscope, tmp_path):
    program = tmp_path / "logged"
    program.write_text(f'#!/bin/sh\necho $1 $$ >> {tmp_path}/log\nexec {heapscope.path} "$@"\n')
    program.chmod(0o700)
    job.run(f"os.environ['HEAPSCOPE'] = {str(program)!r}")
    job.run("report = heapscope.report(); str(report), report.html()")
    job.run(f"os.environ['HEAPSCOPE'] = {str(heapscope.path)!r}")
    runs = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert [command for command, _ in runs] == ["dump", "query"]
    assert not Path("/proc", runs[1][1]).exists()


def test_a_notebook_gets_the_page_in_a_sandbox(job):
    job.run("report = heapscope.report()")
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(job.eval("report._repr_html_()"))
    [(tag, attributes)] = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == job.eval("report.html()")


def test_a_report_gives_back_its_file(job):
    job.run("report = None")
    before = job.eval("len(os.listdir('/proc/self/fd'))")
    job.run("heapscope.report()")
    assert job.eval("len(os.listdir('/proc/self/fd'))") == before


def test_a_dump_is_private_and_opens(job, heapscope, tmp_path):
    path = tmp_path / "job.dump"
    assert job.eval(f"str(heapscope.dump({str(path)!r}))") == str(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert held_by(heapscope.json("core", path), "kept") == (KEPT_BYTES, 0)


def test_another_process(job, start_job, one_python):
    other = start_job(one_python)
    assert job.eval(f"heapscope.report({other.pid})['process']['pid']") == other.pid


def test_an_open_heap_lists_and_explains_tensors(job):
    job.run("""
        box = {"odd": torch.zeros(7, 11, dtype=torch.float16), "meta": torch.empty(5, 13, device="meta")}
        box["row"] = box["odd"][2]
        model = torch.nn.Sequential(torch.nn.Linear(3, 17))
        with heapscope.open() as heap:
            rows = {row["path"]: row for row in heap.tensors()}
            chains = heap.why(box["odd"].data_ptr() + 4)
            length, total = heap.show("kept")["length"], heap.report()["totals"]["tensors"]
            count = len(heap.tensors())
    """)
    rows = job.eval("rows")
    odd, row, meta = (rows[f"__main__.box['{key}']"] for key in ("odd", "row", "meta"))
    assert odd["address"] == job.eval("id(box['odd'])")
    assert (odd["shape"], odd["dtype"], odd["device"], odd["storage_bytes"]) == (
        [7, 11],
        "float16",
        "cpu",
        154,
    )
    assert (row["bytes"], row["storage_bytes"], row["storage"]) == (22, 154, odd["storage"])
    assert (meta["device"], meta["storage_bytes"]) == ("meta", 0)
    weight = rows["__main__.model[0].weight"]
    assert (weight["type"], weight["requires_grad"]) == ("Parameter", True)
    assert any(chain.startswith("__main__.box['odd']") for chain in job.eval("chains"))
    assert job.eval("[length, total == count]") == [8, True]
    with pytest.raises(AssertionError, match="this heap is closed"):
        job.run("heap.tensors()")


def test_diff_takes_reports_and_files(job, tmp_path):
    job.run(f"shelf = [torch.ones(4096)]; old = heapscope.dump({str(tmp_path / 'old')!r})")
    job.run("shelf += [torch.ones(4096) for _ in range(20)]; new = heapscope.report()")
    growth = {row["path"]: row for row in job.eval("heapscope.diff(old, new)['growth']")}
    assert growth["__main__.shelf"]["tensor_bytes"] == {"cpu": 20 * 4096 * 4}
    (tmp_path / "notes").write_text("no dump" * 100)
    with pytest.raises(AssertionError, match=r"HeapscopeError.*/notes"):
        job.run(f"heapscope.diff({str(tmp_path / 'notes')!r}, new)")


def test_a_training_step_leaks_only_what_it_keeps(job):
    job.run("""
        class Trainer:
            def __init__(self):
                self.weight = torch.ones(4, requires_grad=True)
                self.history, self.total, self.seen = [], 0, torch.zeros(0)
            def step(self):
                self.weight.grad = None
                self.loss = (self.weight * torch.randn(4)).square().mean()
                self.loss.backward()
                self.history.append(torch.ones(()))
                self.total = self.total + self.weight.sum()
                self.seen = torch.cat([self.seen, torch.ones(64)])
        trainer = Trainer()
        try:
            heapscope.assert_no_leaks(trainer.step)
        except heapscope.LeakError as error:
            found = {each["path"]: each["message"] + each["fix"] for each in error.report["findings"]}
    """)
    found = job.eval("found")
    assert sorted(found) == [f"__main__.trainer.{name}" for name in ("history", "seen", "total")]
    assert "18 items, 18 tensors" in found["__main__.trainer.history"]
    assert "36 graph nodes" in found["__main__.trainer.total"] and "detach" in found["__main__.trainer.total"]
