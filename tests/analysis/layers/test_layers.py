"""Memory by layer, against what each model measures of itself with hooks. One job has all the models."""

import json

import pytest
from support.layers import IMPORTS, ROLES, bytes_under, mismatches, rows_under

MODELS = """
import tempfile
plain, llama, convnet = Transformer(), Transformer(norm=RMSNorm), ConvNet()
lora, cast = with_lora(Transformer()), Transformer((64, 64), length=16)
fused, foreach = Transformer(), Transformer()
reentrant, recomputed, replica, bucketed = Transformer(), Transformer(), Transformer(), Transformer()
reentrant.reentrant, recomputed.reentrant = True, False
start_process_group(0, 1, tempfile.mkdtemp() + "/group")
ddp = nn.parallel.DistributedDataParallel(replica)
viewing_ddp = nn.parallel.DistributedDataParallel(bucketed, gradient_as_bucket_view=True)
runs = {
    "plain": Run(plain, batch=16),
    "llama": Run(llama, batch=1),
    "convnet": Run(convnet, optimizer=lambda weights, lr: torch.optim.SGD(weights, lr, momentum=0.9)),
    "lora": Run(lora, batch=1),
    "cast": Run(cast, batch=1, autocast=True),
    "foreach": Run(foreach, batch=1, optimizer=lambda each, lr: torch.optim.Adam(each, lr, foreach=True)),
    "reentrant": Run(reentrant, batch=1, checkpointed=True),
    "recomputed": Run(recomputed, batch=1, checkpointed=True),
    "replica": Run(replica, batch=1, call=ddp),
    "bucketed": Run(bucketed, batch=1, call=viewing_ddp),
}
if torch.__version__ >= "2.6":
    sharded, flat, compiled = fully_sharded(Transformer()), Transformer(), Transformer((128, 128))
    fsdp = flat_sharded(flat)
    for block in compiled.blocks:
        block.compile(backend="aot_eager")
    del block
    runs["fused"] = Run(fused, batch=1, optimizer=lambda each, lr: torch.optim.AdamW(each, lr, fused=True))
    runs.update(sharded=Run(sharded, batch=1), flat=Run(flat, batch=1, call=fsdp))
    runs["compiled"] = Run(compiled, batch=1)
in_norm = saved_by_part(llama, ["blocks.1.norm1"], runs["llama"].forward)["blocks.1.norm1"]
truths = {name: run.stand_still() for name, run in runs.items()}

# Two graphs of one model, the first from a slice of a large data set.
twice, data = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 1)), torch.ones(100_000, 64)
first_loss, second_loss = twice(data[:4000]).sum(), twice(torch.ones(6000, 64)).sum()

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.twice = 2 * x
        return x * x

class Custom(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 512), nn.Linear(512, 1)

    def forward(self, x):
        return self.second(Square.apply(self.first(x)))

custom, packed = Custom(), nn.Sequential(nn.Linear(100, 100), nn.Linear(100, 100))
custom_loss = custom(torch.ones(100, 8))
hooks = lambda x: ("packed", x.detach().half()), lambda pair: pair[1].float()
with torch.autograd.graph.saved_tensors_hooks(*hooks):
    packed_loss = packed(torch.ones(50, 100))

sparse = nn.Embedding(1000, 16, sparse=True)
sparse(torch.arange(10)).sum().backward()
history = [nn.Linear(32, 32, bias=False) for _ in range(300)]
loop = nn.Linear(4, 4, bias=False)
loop.itself = loop
"""


@pytest.fixture(scope="module")
def job(each_python, start_module_job):
    return start_module_job(each_python, IMPORTS + MODELS)


@pytest.fixture(scope="module")
def dump(job, heapscope, tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "models.dump"
    heapscope.run("dump", job.pid, "-o", path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def report(dump, heapscope):
    return heapscope.json("core", dump)


@pytest.fixture(scope="module")
def truths(job):
    return job.eval("truths")


def row_at(report, path):
    [row] = [row for row in report["layers"] if row["path"] == f"__main__.{path}"]
    return row


def truth_of(truths, model):
    if model not in truths:
        pytest.skip(f"this torch cannot run the {model} model on a CPU")
    return truths[model]


UNWRAPPED = [
    "plain",
    "llama",
    "convnet",
    "lora",
    "cast",
    "foreach",
    "fused",
    "reentrant",
    "recomputed",
    "compiled",
]


@pytest.mark.parametrize("model", [*UNWRAPPED, "replica", "bucketed", "sharded", "flat"])
def test_each_block_has_what_hooks_count(report, truths, model):
    assert mismatches(report, model, truth_of(truths, model)) == []


@pytest.mark.parametrize("model", UNWRAPPED)
def test_a_whole_model_counts_tied_weights_and_shared_activations_once(report, truths, model):
    whole = truth_of(truths, model)["whole"]
    # Hooks are not shown the Python numbers that an operation saves as tensors of 8 bytes.
    assert bytes_under(report, model) == {**whole, "activations": pytest.approx(whole["activations"], abs=64)}


def test_the_roles_add_up_to_the_devices_tensor_bytes(report):
    [(device, roles)] = report["model_memory"]["devices"].items()
    assert {device: sum(roles.values())} == report["totals"]["tensor_bytes"]
    for role in ROLES:
        # A graph that no module has a part in is in no row, and importing torch's compiler leaves a tiny one.
        in_rows = sum(row[role].get(device, 0) for row in report["layers"])
        assert roles[role] == pytest.approx(in_rows, abs=8 * (role == "activations"))


def test_an_operation_without_weights_goes_to_its_module(report, job):
    tokens = 16 * 128
    gelu = row_at(report, "plain.blocks[2].mlp[1]")
    assert (gelu["type"], gelu["activations"], gelu["parameters"]) == ("GELU", {"cpu": tokens * 1024 * 4}, {})
    assert row_at(report, "convnet.stem[2]")["activations"] == {"cpu": 4 * 8 * 16 * 16 * 8}
    assert row_at(report, "llama.blocks[1].norm1")["activations"] == {"cpu": job.eval("in_norm")}


def test_a_tied_output_layer_has_its_own_activations(report):
    head = row_at(report, "plain.head")
    assert (head["parameters"], head["activations"]) == ({}, {"cpu": 16 * 128 * 64 * 4})


def test_a_frozen_layer_has_no_gradients_or_state(report):
    base = row_at(report, "lora.blocks[1].attention.qkv.base")
    assert (base["parameters"], base["gradients"], base["optimizer"]) == ({"cpu": 65 * 192 * 4}, {}, {})


def test_ddp_has_its_buckets_unless_they_are_the_gradients(report, truths):
    ddp = row_at(report, "ddp")
    assert ddp["gradients"] == {"cpu": truths["replica"]["whole"]["gradients"]}
    assert "buckets" in ddp["note"]
    assert "__main__.viewing_ddp" not in [row["path"] for row in report["layers"]]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("reentrant", "checkpointed"),
        ("recomputed", "checkpointed"),
        ("compiled", "compiled"),
        ("flat", "flat"),
    ],
)
def test_a_block_that_cannot_be_split_says_why(report, truths, model, words):
    truth_of(truths, model)
    [note] = [row["note"] for row in rows_under(report, f"{model}.blocks.1") if row["note"]]
    assert words in note


def test_two_graphs_of_one_model_stay_apart_and_a_sliced_data_set_is_no_activation(report):
    row_bytes = (64 + 256) * 4
    assert bytes_under(report, "twice")["activations"] == 10_000 * row_bytes
    graphs = {graph["path"]: graph["bytes"] for graph in report["model_memory"]["graphs"]}
    assert (graphs["__main__.first_loss"], graphs["__main__.second_loss"]) == (
        4000 * row_bytes,
        6000 * row_bytes,
    )
    assert report["model_memory"]["devices"]["cpu"]["other"] >= 96_000 * 64 * 4


def test_what_a_custom_function_or_a_hook_keeps_is_an_activation(report):
    assert row_at(report, "custom")["activations"] == {"cpu": 2 * 100 * 512 * 4}
    assert bytes_under(report, "packed")["activations"] == (2 * 50 * 100 + 100 * 100) * 2


def test_a_sparse_gradient_is_its_indices_and_values(report):
    assert row_at(report, "sparse")["gradients"] == {"cpu": 10 * 8 + 10 * 16 * 4}


def test_models_in_a_long_list_or_in_a_cycle_have_names(report):
    assert row_at(report, "history[217]")["parameters"] == {"cpu": 32 * 32 * 4}
    assert row_at(report, "loop")["parameters"] == {"cpu": 4 * 4 * 4}


def test_the_largest_activations_are_named_in_plain_words(report):
    named = [
        (row["what"], row["tensor"], row["path"]) for row in report["model_memory"]["largest_activations"]
    ]
    assert ("input of GELU", "float32[16, 128, 1024]", "__main__.plain.blocks[*].mlp[1]") in named
    assert ("output of softmax", "float32[16, 128, 128]", "__main__.plain.blocks[*].attention") in named


def test_show_gives_a_modules_own_split(dump, heapscope, report):
    shown = heapscope.json("show", dump, "plain.blocks[2]")
    assert shown["layers"] == rows_under(report, "plain.blocks.2")
    assert shown["model_memory"]["devices"]["cpu"] == {**bytes_under(report, "plain.blocks.2"), "other": 0}


def test_the_text_folds_like_layers_and_names_the_odd_one(dump, heapscope, report):
    assert heapscope.json("show", dump, "plain.blocks[*]")["layers"] == rows_under(report, "plain.blocks.0")
    text = heapscope.run("show", dump, "plain").stdout
    assert "weights 1.1 MiB, gradients 1.1 MiB, optimizer state 2.3 MiB, activations 49 MiB" in text
    [blocks] = [line for line in text.splitlines() if "4 x Block" in line and "MiB" in line]
    assert blocks.split()[-6:] == ["44", "MiB", ".blocks[*]", "4", "x", "Block"]
    assert "The largest of its kind is __main__.plain.blocks[2], with 23 MiB." in text


def test_top_keeps_the_largest_layers(dump, heapscope, report):
    def size(row):
        return sum(sum(row[role].values()) for role in ROLES)

    few = json.loads(heapscope.run("core", dump, "--format", "json", "--top", "3").stdout)["layers"]
    assert sorted(map(size, few)) == sorted(map(size, report["layers"]))[-3:]
