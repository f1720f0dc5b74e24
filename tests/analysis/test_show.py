"""`show` takes any path that a report prints, says what is inside, and lists all that keeps it."""

import re

import pytest
from support.program import tensor_bytes

SOURCE = """
import torch
weight = torch.ones(256, requires_grad=True)
history = {"val loss": [(weight * 2).tanh().sum() for _ in range(20)],
           "images": [torch.ones(3, 64, 64), torch.ones(9)]}
favourite = history["images"][0]
model = torch.nn.Sequential(torch.nn.Linear(8, 100), torch.nn.Linear(100, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=1)
def closure():
    captured = [torch.ones(1000)]
    return lambda: captured
hook = closure()
def remember(item, memo=[torch.ones(7)]):
    pass
ragged = [torch.ones(length, 256) for length in range(1, 65)]
stack = torch.nn.Sequential(*[torch.nn.ReLU() for _ in range(4)])
for index in range(4):
    stack[index].maps = [torch.ones(5), torch.ones(5)]
"""


@pytest.fixture(scope="module")
def dump(heapscope, start_module_job, one_python, tmp_path_factory):
    path = tmp_path_factory.mktemp("show") / "job.dump"
    heapscope.run("dump", start_module_job(one_python, SOURCE).pid, "-o", path)
    return path


def show(heapscope, dump, path):
    return heapscope.json("show", dump, path)["inspection"]


def counts(tallies):
    return {tally["name"]: tally["count"] for tally in tallies}


@pytest.mark.slow
def test_it_agrees_with_the_report_on_the_paths_that_it_prints(heapscope, dump):
    rows = [row for row in heapscope.json("core", dump)["holders"] if tensor_bytes(row) > 1024]
    assert len(rows) >= 4
    for path in {row["path"] for row in rows}:
        expected = sum(tensor_bytes(row) for row in rows if row["path"] == path)
        assert (
            tensor_bytes(show(heapscope, dump, path))
            >= expected
            > tensor_bytes(show(heapscope, dump, path)) - 1025
        )


def test_it_counts_graph_nodes_and_saved_tensors(heapscope, dump):
    contents = show(heapscope, dump, 'history["val loss"]')["contents"]
    assert counts(contents["graph_nodes"])["TanhBackward0"] == 20
    saved = {tally["name"]: tally["bytes"] for tally in contents["saved"]}
    assert saved["TanhBackward0.result"] == 20 * 256 * 4


def test_the_shapes_that_are_cut_are_summed(heapscope, dump):
    text = heapscope.run("show", dump, "ragged", "--top", "4").stdout
    assert re.search(r"1\.8 MiB +60 x \(others\)", text), "the lengths 1 to 60 take 1,830 KiB"


def test_it_goes_on_past_a_holder_and_lists_every_keeper(heapscope, dump):
    shown = show(heapscope, dump, "__main__.history['images'][0]")
    assert tensor_bytes(shown) == 3 * 64 * 64 * 4
    assert counts(shown["contents"]["tensors"]) == {"float32[3, 64, 64]": 1}
    chains = {"".join(step["step"] for step in chain["steps"]) for chain in shown["contents"]["kept_by"]}
    assert chains == {"__main__.favourite", "__main__.history['images'][0]"}


def test_a_models_children_are_its_layers(heapscope, dump):
    children = show(heapscope, dump, "model")["contents"]["children"]
    assert [(child["path"], tensor_bytes(child)) for child in children[:2]] == [
        ("__main__.model[0]", 900 * 4),
        ("__main__.model[1]", 202 * 4),
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("__main__.histroy", "__main__.history"), ("capturd", "__main__.hook.<closure>.captured")],
)
def test_a_typo_gets_a_suggestion(heapscope, dump, typed, meant):
    assert f"{meant}\n" in heapscope.run("show", dump, typed, status=1).stderr


def test_only_the_nearest_paths_are_suggested(heapscope, dump):
    assert heapscope.run("show", dump, "weigt", status=1).stderr.split()[-2:] == ["mean:", "__main__.weight"]


def test_an_index_may_count_from_the_end(heapscope, dump):
    assert tensor_bytes(show(heapscope, dump, "history['images'][-1]")) == 9 * 4
    assert tensor_bytes(show(heapscope, dump, "history['images'][-2]")) == 3 * 64 * 64 * 4
    heapscope.run("show", dump, "history['images'][-3]", status=1)


def test_a_default_argument_is_found_by_name_or_by_index(heapscope, dump):
    for step in ("['memo']", "[0]"):
        assert tensor_bytes(show(heapscope, dump, f"remember.__defaults__{step}")) == 7 * 4


def test_a_pattern_has_the_figures_of_all_that_it_stands_for(heapscope, dump):
    shown = show(heapscope, dump, "stack[*].maps")
    assert (shown["length"], tensor_bytes(shown)) == (8, 8 * 5 * 4)
