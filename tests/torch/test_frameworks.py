"""Training frameworks and notebooks: the totals are the process's own, and the names are the user's."""

import pytest
from support.program import rows_naming, tensor_bytes

MIB = 1 << 20

# Python sees a gradient only when asked for it, and autograd's saved tensors not at all, so the jobs below
# are inspected between steps.
COUNT = """
import gc, warnings
import torch
warnings.simplefilter("ignore")

def storage_bytes(tensors):
    storages = [tensor.untyped_storage() for tensor in tensors if tensor.device.type == "cpu"]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())

def all_bytes():
    tensors = [item for item in gc.get_objects() if issubclass(type(item), torch.Tensor)]
    return storage_bytes(tensors + [item.grad for item in tensors if item.is_leaf and item.grad is not None])

def state_bytes(optimizer):
    return storage_bytes(value for state in optimizer.state.values() for value in state.values())
"""

# Runs `function` in a thread, up to its call of hold(), so that the job can answer from inside a run.
HOLD = """
import threading
held, released = threading.Event(), threading.Event()

def hold():
    held.set()
    released.wait()

def run_until_held(function):
    held.clear()
    released.clear()
    thread = threading.Thread(target=function)
    thread.start()
    while not held.wait(0.1):
        assert thread.is_alive()
    return thread

def finish(thread):
    released.set()
    thread.join()
"""

TRAINER = """
import transformers

class Holding(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 3:
            hold()

config = transformers.BertConfig(
    vocab_size=4096, hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128)
trainer = transformers.Trainer(
    model=transformers.BertForSequenceClassification(config),
    args=transformers.TrainingArguments(
        folder, max_steps=4, per_device_train_batch_size=2, use_cpu=True, report_to=[], save_strategy="no",
        disable_tqdm=True),
    train_dataset=[{"input_ids": torch.randint(4096, [8]), "labels": row % 2} for row in range(16)],
    callbacks=[Holding()])
thread = run_until_held(trainer.train)
"""

LIGHTNING = """
import lightning

class Regressor(lightning.LightningModule):
    def __init__(self, keeps_losses):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1))
        self.keeps_losses = keeps_losses
        self.step_outputs = []

    def training_step(self, batch, _):
        loss = self.layers(batch).square().mean()
        self.log("loss", loss, on_epoch=True)
        if self.keeps_losses:
            self.step_outputs.append(loss)
        return loss

    def on_train_epoch_end(self):
        hold()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

def fit(keeps_losses):
    global module, fitter
    module = Regressor(keeps_losses)
    fitter = lightning.Trainer(
        max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False,
        enable_model_summary=False)
    fitter.fit(module, torch.utils.data.DataLoader(torch.rand(200, 512)))
"""

NOTEBOOK = """
from jupyter_client import KernelManager

manager = KernelManager(transport="ipc", ip="kernel", connection_file="kernel.json")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(timeout=300)

def cell(source, expression="0"):
    reply = client.execute_interactive(source, user_expressions={"": expression}, output_hook=lambda _: None)
    value = reply["content"].get("user_expressions", {}).get("")
    return reply["content"]["execution_count"], value and int(value["data"]["text/plain"])
"""


def assert_healthy(report):
    assert (report["findings"], report["warnings"]) == ([], [])


@pytest.fixture(scope="module")
def job(one_python, start_module_job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    return start_module_job(one_python, f"folder = {str(folder)!r}" + COUNT + HOLD, cwd=folder)


@pytest.mark.slow
def test_transformers_trainer(heapscope, job, require, one_python):
    require(one_python, "transformers", "accelerate")
    job.run(TRAINER)
    report = heapscope.attach(job)
    total, state = job.eval("all_bytes(), state_bytes(trainer.optimizer)")
    weights = job.eval("storage_bytes([*trainer.model.parameters(), *trainer.model.buffers()])")
    job.run("finish(thread); del trainer, thread; gc.collect()")
    assert_healthy(report)
    assert report["totals"]["tensor_bytes"] == {"cpu": total}
    first, second = sorted(report["holders"], key=tensor_bytes, reverse=True)[:2]
    assert (first["path"], tensor_bytes(first)) == ("__main__.trainer.optimizer.optimizer.state", state)
    assert (second["path"], tensor_bytes(second)) == ("__main__.trainer.model", weights)


@pytest.fixture
def fit(heapscope, job, require, one_python):
    require(one_python, "lightning")
    job.run(LIGHTNING)

    def inspect(keeps_losses):
        job.run(f"thread = run_until_held(lambda: fit({keeps_losses}))")
        return heapscope.attach(job)

    yield inspect
    job.run("finish(thread); del module, fitter, thread; gc.collect()")


def test_healthy_lightning_run(fit, job):
    report = fit(keeps_losses=False)
    assert_healthy(report)
    assert report["totals"]["tensor_bytes"] == {"cpu": job.eval("all_bytes()")}
    largest = max(report["holders"], key=tensor_bytes)
    assert largest["path"].startswith("__main__.")
    assert tensor_bytes(largest) == job.eval("state_bytes(fitter.optimizers[0])")


def test_lightning_module_that_keeps_its_losses(fit):
    report = fit(keeps_losses=True)
    assert [(finding["kind"], finding["path"]) for finding in report["findings"]] == [
        ("graph-kept", "__main__.module.step_outputs")
    ]


@pytest.fixture(scope="module")
def notebook(one_python, start_module_job, tmp_path_factory, heapscope):
    """The report on a real kernel, the number of the cell that showed a tensor, and torch's own total."""
    folder = tmp_path_factory.mktemp("notebook")
    homes = dict.fromkeys(["IPYTHONDIR", "JUPYTER_DATA_DIR"], str(folder))
    client = start_module_job(one_python, NOTEBOOK, needs=["torch", "ipykernel"], cwd=folder, env=homes)

    def cell(*arguments):
        return client.eval(f"cell(*{arguments!r})")

    try:
        cell(COUNT + "def block(mib): return torch.empty(mib << 20, dtype=torch.uint8)")
        cell("import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0);")
        cell("features = [block(1) for _ in range(20)]")
        shown, _ = cell("block(30)")
        cell("def evaluate():\n    activations = block(40)\n    raise RuntimeError\nevaluate()")
        _, total = cell("", "all_bytes()")
        return heapscope.json("attach", client.eval("manager.provisioner.pid")), shown, total
    finally:
        client.run("manager.shutdown_kernel(now=True)")


def test_notebook_total(notebook):
    report, _, total = notebook
    assert report["totals"]["tensor_bytes"] == {"cpu": total}
    assert report["warnings"] == []


def test_notebook_variable(notebook):
    (row,) = rows_naming(notebook[0], "features")
    assert (row["path"], tensor_bytes(row)) == ("__main__.features", 20 * MIB)


def test_notebook_output(notebook):
    report, shown, _ = notebook
    (row,) = [row for row in report["holders"] if tensor_bytes(row) == 30 * MIB]
    assert row["path"] == f"__main__.Out[{shown}]"


def test_notebook_traceback(notebook):
    (row,) = [row for row in notebook[0]["holders"] if tensor_bytes(row) == 40 * MIB]
    assert row["path"] == "sys.last_traceback"
