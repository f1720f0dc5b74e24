"""Runs in the target: one seeded epoch, over and over, amid threads, forks, timers and signals."""

import contextlib
import gc
import os
import signal
import socket
import threading
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

planted = {index: torch.ones(1000 + index) for index in range(200)}
PLANTED_BYTES = sum(tensor.untyped_storage().nbytes() for tensor in planted.values())
stop = threading.Event()

# The interpreter's own handler writes a byte for each signal that arrives, however late Python's runs.
arrivals, wakeup = socket.socketpair()
arrivals.setblocking(False)
wakeup.setblocking(False)
signal.set_wakeup_fd(wakeup.fileno())
for number in (signal.SIGRTMIN, signal.SIGALRM):
    signal.signal(number, lambda *_: None)
signal.signal(signal.SIGUSR1, lambda *_: stop.set())
arrived = []


def count_signals():
    with contextlib.suppress(BlockingIOError):
        while True:
            arrived.append(arrivals.recv(1 << 16).count(signal.SIGRTMIN))
    return sum(arrived)


def churn():
    """Grows and shrinks the planted dict, so that pauses land inside its resizes, and makes garbage."""
    for index in range(1000, 3000):
        planted[index] = None
    for index in range(1000, 3000):
        del planted[index]
        cycle = [str(index), {}]
        cycle.append(cycle)


def keep_counting():
    while not stop.wait(0.01):
        count_signals()


def epoch():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 256), nn.Tanh(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1))
    data = TensorDataset(torch.randn(4096, 32), torch.randn(4096, 1))
    loader = DataLoader(
        data, batch_size=128, shuffle=True, num_workers=2, multiprocessing_context="fork",
        worker_init_fn=lambda _: signal.set_wakeup_fd(-1),
    )  # fmt: skip
    losses = []
    for x, y in loader:
        helper = threading.Thread(target=churn)
        helper.start()
        loss = nn.functional.mse_loss(model(x), y)
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(0.01 * parameter.grad)
        losses.append(loss.item().hex())
        helper.join()
    gc.collect(1)
    return losses


def train_until_stopped():
    """Gives the number of epochs, and each distinct sequence of losses."""
    os.nice(5)
    counter = threading.Thread(target=keep_counting)
    counter.start()
    signal.setitimer(signal.ITIMER_REAL, 0.007, 0.007)
    epochs = [tuple(epoch())]
    while not stop.is_set():
        epochs.append(tuple(epoch()))
    signal.setitimer(signal.ITIMER_REAL, 0)
    counter.join()
    time.sleep(0.1)
    return len(epochs), list(set(epochs))
