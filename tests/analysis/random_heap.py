"""Runs in the target: builds random heaps, and measures what letting go of some variables really frees."""

import collections
import functools
import gc
import json
import os
import random
import re
import sys
import types
import weakref

import torch
from torch.multiprocessing.reductions import StorageWeakRef

heap = sys.modules["heap"] = types.ModuleType("heap")
storages = {}  # from a storage's address to a weak reference and its size
node_marks = weakref.WeakSet()  # one for each graph node, which only that node keeps


class Mark:
    pass


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


class Slots:
    __slots__ = ("left", "right")


def track(tensor):
    storage = tensor.storage()  # torch 1.13 has no untyped_storage()
    storages.setdefault(storage._cdata, (StorageWeakRef(storage), storage.nbytes()))
    stack = [tensor.grad_fn]
    while stack:
        node = stack.pop()
        if node is not None and "mark" not in node.metadata:
            node.metadata["mark"] = Mark()
            node_marks.add(node.metadata["mark"])
            stack.extend(following for following, _ in node.next_functions)
    return tensor


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tensors, self.things = [], []

    def tensor(self):
        choice = self.random.random()
        old = self.random.choice(self.tensors) if self.tensors else None
        if old is None or choice < 0.4:
            new = torch.ones(self.random.randrange(8, 4000), requires_grad=choice < 0.15)
        elif choice < 0.5:
            return old
        elif choice < 0.6:
            new = old[: max(1, len(old) // 2)]
        elif choice < 0.7:
            new = old.detach()
        else:
            new = old
            for _ in range(self.random.randrange(1, 5)):
                new = track(self.random.choice([torch.tanh, torch.neg, torch.sin, lambda x: x * x])(new))
        self.tensors.append(track(new))
        return new

    def container(self, items):
        kind = self.random.randrange(8)
        named = {f"part{index}": item for index, item in enumerate(items)}
        if kind == 0:
            box = Box(**named)
            box.itself = box
            return box
        if kind == 1:
            slots = Slots()
            slots.left, slots.right = items[0], items[1:]
            return slots
        if kind == 2:
            return lambda: items
        makers = [list, collections.deque, lambda _: named, lambda _: types.SimpleNamespace(**named)]
        return [*makers, lambda values: collections.OrderedDict(enumerate(values))][kind - 3](items)

    def thing(self, depth):
        choice = self.random.random()
        if depth == 0 or choice < 0.25:
            return self.tensor()
        if choice < 0.35 and self.things:
            return self.random.choice(self.things)
        self.things.append(
            self.container([self.thing(depth - 1) for _ in range(self.random.randrange(1, 5))])
        )
        return self.things[-1]


def build(seed):
    for name in [name for name in vars(heap) if name.startswith("v")]:
        delattr(heap, name)
    gc.collect()
    builder = Builder(seed)
    for index in range(12):
        setattr(heap, f"v{index}", builder.thing(3))
    del builder
    gc.collect()


def alive():
    return sum(size for reference, size in storages.values() if not reference.expired()), len(node_marks)


def source_of(path):
    return path.replace(".<closure>.items", ".__closure__[0].cell_contents")


def are_items(paths, collection):
    """Whether each path is a lone tensor, or an object that `collection` contains."""
    inside, stack = set(), [eval(source_of(collection))]
    while stack:
        thing = stack.pop()
        if id(thing) not in inside and not isinstance(thing, (type, torch.Tensor)):
            inside.add(id(thing))
            stack.extend(
                thing.__closure__ if isinstance(thing, types.FunctionType) else gc.get_referents(thing)
            )
    things = [eval(source_of(path)) for path in paths]
    return all(isinstance(thing, torch.Tensor) or id(thing) in inside for thing in things)


def let_go(paths):
    slots = []
    for path in paths:
        owner, key, attribute = re.fullmatch(r"(.*)(?:\[([^]]*)\]|\.(\w+))", source_of(path)).groups()
        setter = functools.partial(setattr, eval(owner), attribute) if attribute else None
        slots.append(setter or functools.partial(eval(owner).__setitem__, eval(key)))
    while slots:
        slots.pop()(None)


def freed_by(paths):
    """The tensor bytes and graph nodes that go when `paths` are set to None, tried in a forked copy."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            before = alive()
            let_go(paths)
            gc.collect()
            os.write(writer, json.dumps([old - new for old, new in zip(before, alive())]).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        os.waitpid(child, 0)
        return json.load(answer)


gc.collect()
gc.freeze()
