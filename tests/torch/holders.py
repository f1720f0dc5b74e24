"""Runs inside the job: each case builds one value that keeps tensors in its own way.

The truth comes from torch: the bytes are those that its allocator handed out during the case and has not
got back, and the nodes are those that next_functions reaches.
"""

import gc
import inspect
import io
import tempfile
import warnings

import numpy as np
import torch
import torch.autograd.forward_ad as forward_ad
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint
from torch.utils.dlpack import from_dlpack, to_dlpack

warnings.simplefilter("ignore")
CASES = {}
SIZE = 1000


class UnsupportedError(Exception):
    """This torch or environment lacks what the case needs."""


def case(function=None, *, tensor_bytes=None, hidden_nodes=0):
    """`tensor_bytes` is for what the allocator cannot tell; `hidden_nodes` are out of Python's reach."""

    def register(build):
        CASES[build.__name__] = (build, tensor_bytes, hidden_nodes)
        return build

    return register(function) if function else register


def need(condition, what):
    if not condition:
        raise UnsupportedError(what)


def leaf(*shape):
    return torch.rand(*(shape or [SIZE]), requires_grad=True)


def untyped_storage(tensor):
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage().untyped()


def build_all(namespace):
    """Binds each case's value to its name, and gives each one's bytes, or why it was skipped."""
    truth = {}
    for name, (build, tensor_bytes, _) in CASES.items():
        try:
            build()  # Whatever torch caches is cached by now.
        except (UnsupportedError, ImportError) as reason:
            truth[name] = f"needs {reason}"
            continue
        gc.collect()
        gc.freeze()  # Or each collection would go over all of torch.
        with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            namespace[name] = build()
            gc.collect()
        allocated = sum(
            event.nbytes() for event in profile.kineto_results.events() if event.name() == "[memory]"
        )
        truth[name] = tensor_bytes if tensor_bytes is not None else {"cpu": allocated}
    return truth


def count_nodes(name, value):
    values = value if isinstance(value, list) else [value]
    pending = [getattr(item, "grad_fn", item if hasattr(item, "next_functions") else None) for item in values]
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(following for following, _ in node.next_functions)
    return len(seen) + CASES[name][2]


@case
def saved_inputs_and_results():
    return (leaf().exp() * leaf().sin()).softmax(0).sum()


@case
def saved_tensor_list():
    return leaf(30, 30)[torch.arange(20), torch.arange(20)].sum()


@case
def released_graph():
    loss = leaf().exp().tanh().sum()
    loss.backward()
    return loss


@case
def only_a_node():
    return leaf().exp().tanh().grad_fn


@case
def many_dimensions():
    return leaf(2, 2, 2, 2, 2, 2, 2, 3).exp()


@case
def view_keeps_its_base():
    return leaf().exp()[:3]


@case(hidden_nodes=3)  # CopySlices wraps the product, which has the slice and a clone of it.
def changed_view():
    base = leaf().exp().clone()
    base[:100].mul_(leaf(100))
    return base


@case
def retained_grad():
    middle = leaf().exp()
    middle.retain_grad()
    middle.sum().backward(retain_graph=True)
    return middle


@case
def second_order_graph():
    start = leaf()
    return torch.autograd.grad(start.tanh().sum(), start, create_graph=True)[0]


@case
def attribute_of_a_saved_tensor():
    saved = leaf()
    saved.extra = torch.ones(3000)
    return saved.sin()


@case
def attribute_of_a_grad():
    weight = leaf()
    weight.sum().backward()
    weight.grad.extra = torch.ones(3000)
    return weight


class Remember(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        ctx.save_for_backward(value * 2)
        ctx.extra = [torch.ones(3000)]
        return value.clone()

    @staticmethod
    def backward(_, grad):
        return grad


@case
def custom_function():
    return Remember.apply(leaf()).sum()


def hook_keeping(size):
    kept = torch.ones(size)
    return lambda *_: kept is None or None


@case
def tensor_hooks():
    start = leaf()
    start.register_hook(hook_keeping(2000))
    middle = start.neg()
    middle.register_hook(hook_keeping(3000))
    return middle.sum()


@case
def node_hooks():
    result = leaf().neg()
    result.grad_fn.register_hook(hook_keeping(2000))
    result.grad_fn.register_prehook(hook_keeping(3000))
    return result.sum()


@case
def accumulation_hook():
    start = leaf()
    need(hasattr(start, "register_post_accumulate_grad_hook"), "register_post_accumulate_grad_hook")
    start.register_post_accumulate_grad_hook(hook_keeping(2000))
    return start.sum()


@case
def packed_by_hooks():
    with saved_tensors_hooks(
        lambda saved: {"half": saved.detach().half()}, lambda packed: packed["half"].float()
    ):
        return leaf().exp().tanh().sum()


@case
def anomaly_metadata():
    result = leaf().neg()
    result.grad_fn.metadata["kept"] = torch.ones(2000)
    return result.sum()


@case
def reentrant_checkpoint():
    return checkpoint(lambda value: value.exp().tanh(), leaf().neg(), use_reentrant=True).sum()


# Some releases keep the inputs in a custom function, which has a dummy leaf.
@case(hidden_nodes=2 if "_NoopSaveInputs.apply" in inspect.getsource(torch.utils.checkpoint) else 0)
def plain_checkpoint():
    return checkpoint(lambda value: value.exp().tanh(), leaf().neg(), use_reentrant=False).sum()


@case
def autocast_copies():
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return (leaf(40, 40) @ leaf(40, 40)).sum()


@case
def dual_tensor():
    if forward_ad._current_level < 0:
        forward_ad.enter_dual_level()
    return forward_ad.make_dual(torch.ones(SIZE), torch.ones(SIZE))


@case
def sparse_coordinates():
    return torch.eye(100).to_sparse()


@case
def sparse_rows():
    return torch.eye(100).to_sparse_csr()


@case
def sparse_grad():
    table = torch.nn.Embedding(100, 8, sparse=True)
    table(torch.arange(10)).sum().backward()
    return table.weight


@case
def nested():
    return torch.nested.nested_tensor([torch.ones(300), torch.ones(500)])


@case
def nested_graph():
    return torch.nested.nested_tensor([torch.ones(300), torch.ones(500)], requires_grad=True).clone()


@case
def jagged():
    need(hasattr(torch, "jagged"), "jagged tensors")
    return torch.nested.nested_tensor([torch.ones(300, 2), torch.ones(500, 2)], layout=torch.jagged)


@case
def quantized():
    need(hasattr(torch, "quantize_per_channel"), "quantized tensors")
    return torch.quantize_per_channel(
        torch.ones(50, 40), torch.ones(50), torch.zeros(50).long(), 0, torch.qint8
    )


@case(tensor_bytes={"cpu": 64 * 64 * 4})
def mkldnn():
    need(torch.backends.mkldnn.is_available(), "mkldnn")
    tensor = torch.ones(64, 64).to_mkldnn()
    return [tensor, tensor.detach()]


@case
def functional():
    return torch._to_functional_tensor(torch.ones(SIZE))


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, *_):
        return NotImplemented


@case
def wrapper_subclass():
    return Wrapper(torch.ones(SIZE))


@case(tensor_bytes={})
def no_data():
    from torch._subclasses.fake_tensor import FakeTensorMode

    emptied = torch.ones(SIZE)
    untyped_storage(emptied).resize_(0)
    on_meta = torch.empty(2**30, device="meta")
    with FakeTensorMode():
        return [torch.empty(2**30), on_meta, emptied]


@case(tensor_bytes={"cuda:1": 2**30, "cuda:0": 2**20})
def device_storages():
    make = getattr(torch._C, "_construct_storage_from_data_pointer", None)
    need(make, "_construct_storage_from_data_pointer")
    address = 0x7E00_0000_0000
    return [
        make(address, torch.device("cuda:1"), 2**30),
        make(address + 2**31, torch.device("cuda:0"), 2**20),
    ]


@case
def through_numpy():
    return torch.from_numpy(torch.ones(SIZE).numpy()[10:20])


@case(tensor_bytes={"cpu": 60_000})
def overlapping_array_slices():
    array = np.ones(100_000, dtype=np.uint8)
    return [torch.from_numpy(array[10_000:50_000]), torch.from_numpy(array[30_000:70_000])]


@case(tensor_bytes={"cpu": 50_000})
def from_buffer():
    buffer = bytearray(50_000)
    return [
        torch.frombuffer(buffer, dtype=torch.uint8),
        torch.frombuffer(buffer, dtype=torch.uint8, offset=8),
    ]


@case
def through_dlpack():
    return from_dlpack(to_dlpack(torch.ones(SIZE)[10:20]))


@case
def storage_slice():
    return untyped_storage(torch.ones(SIZE))[10:20]


@case
def copied_on_write():
    need(hasattr(torch, "_lazy_clone"), "_lazy_clone")
    original = torch.ones(SIZE)
    return [original, original._lazy_clone()]


@case(tensor_bytes={"cpu": 4 * SIZE})
def shared_memory():
    return torch.ones(SIZE).share_memory_()


@case(tensor_bytes={"cpu": 4 * SIZE})
def mapped_file():
    with tempfile.NamedTemporaryFile() as file:
        return torch.from_file(file.name, shared=True, size=SIZE)[:10]


@case(tensor_bytes={"cpu": 4 * (31 * 30 + 31 * 5)})  # The allocator also serves the archive's source text.
def script_module():
    need(hasattr(torch.jit, "save"), "TorchScript")
    saved = io.BytesIO()
    model = torch.nn.Sequential(torch.nn.Linear(30, 30), torch.nn.Linear(30, 5))
    torch.jit.save(torch.jit.trace(model, torch.ones(30)), saved)
    saved.seek(0)
    return torch.jit.load(saved)


COMPILED = []


@case
def compiled_graph():
    need(hasattr(torch, "compile"), "torch.compile")
    try:
        COMPILED.append(torch.compile(lambda value: value.sin().exp().sum(), backend="aot_eager"))
    except RuntimeError as error:
        raise UnsupportedError("a Python that torch.compile supports") from error
    return COMPILED[0](leaf())
