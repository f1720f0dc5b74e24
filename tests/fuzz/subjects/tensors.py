"""One of everything that the torch and numpy walkers read, with the rest of the heap out of their reach."""

import ctypes
import gc
import os
import sys
import types

import numpy as np
import torch

# What heapscope looks up in modules and classes.
LANDMARKS = {"__name__", "__module__", "__version__", "_fields", "dtype", "ndarray"}
LANDMARKS |= {"TensorBase", "_TensorBase", "StorageBase", "_FunctionBase"}
MODULES = {"__main__", "builtins", "torch._C", "torch.version", "numpy"}
MODULES |= {"numpy.core._multiarray_umath", "numpy._core._multiarray_umath"}
HEAP_TYPE = 1 << 9


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        context.save_for_backward(tensor)
        context.extra = torch.ones(5)
        return tensor * 2

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


def train(steps):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.BatchNorm1d(8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    losses = []
    for _ in range(steps):
        loss = Double.apply(model(torch.randn(4, 8))).sum()
        loss.backward(retain_graph=True)
        losses.append(loss)
    optimizer.step()
    return model, optimizer, losses


def oddities():
    leaf = torch.ones(3, requires_grad=True)
    leaf.register_hook(lambda gradient, held=torch.ones(7): gradient)  # noqa: B008
    leaf.note = [torch.ones(2)]
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: [tensor], lambda packed: packed[0]):
        packed = leaf * leaf
    written = leaf.clone()
    written[:2].mul_(2)
    array = np.ones(300_000)
    return [
        leaf,
        packed,
        written,
        written.grad_fn,
        torch.cat([leaf, leaf])[torch.tensor([0])],
        torch.ones(2_000_000)[:4],
        torch.ones([1] * 7),
        torch.ones(9).storage(),
        torch.eye(3).to_sparse(),
        torch.empty(5, device="meta"),
        torch.from_numpy(array[10:]),
        torch.frombuffer(bytearray(4000), dtype=torch.uint8),
        torch.ones(6).numpy(),
        np.array([{"leaf": leaf}, "text"], dtype=object),
        np.zeros(3, dtype=[("a", "O"), ("b", "i8")]),
        *([torch.ones(4).to_mkldnn()] if torch.backends.mkldnn.is_available() else []),
    ]


def hide(objects):
    """Takes `objects` off the collector's lists, and empties their namespaces, without freeing anything."""
    takes_object = ctypes.PYFUNCTYPE(None, ctypes.py_object)
    keep = takes_object(("Py_IncRef", ctypes.pythonapi))
    untrack = takes_object(("PyObject_GC_UnTrack", ctypes.pythonapi))
    spaces = [vars(item) for item in objects if type(item) is types.ModuleType]
    classes = [item for item in objects if issubclass(type(item), type) and item.__flags__ & HEAP_TYPE]
    spaces += [gc.get_referents(type.__dict__["__dict__"].__get__(item))[0] for item in classes]
    spaces = [space for space in spaces if space is not globals()]
    removals = [(space, key) for space in spaces for key in space.keys() - LANDMARKS]
    removals += [(sys.modules, name) for name in sys.modules.keys() - MODULES]
    for item in objects:
        keep(ctypes.py_object(item))
        untrack(ctypes.py_object(item))
    for space, key in removals:
        keep(ctypes.py_object(space[key]))
    for space, key in removals:
        space.pop(key, None)


train(1)
gc.collect()
gc.disable()
imported = gc.get_objects()
model, optimizer, losses = train(12)
kept = oddities()
read, write = os.read, os.write
hide(imported)
del imported
write(1, b"ready\n")
read(0, 1)
