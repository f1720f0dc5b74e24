"""Each finding appears for its fault, goes away with its advice, and leaves healthy patterns alone."""

import re
import textwrap

import pytest

pytestmark = pytest.mark.slow_on_other_pythons

PRELUDE = """
import collections, gc, sys, weakref
import torch
from torch import nn
gc.collect()
gc.freeze()  # Keeps the collections between cases quick.

def forget_cases():
    for name in [name for name in globals() if name.startswith("running_")]:
        del globals()[name]

def network(width=16):
    hidden = nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
    model = nn.Sequential(*hidden, nn.Linear(width, 1))
    return model, torch.optim.SGD(model.parameters(), lr=1e-3)

def step(model, optimizer, rows=4):
    loss = model(torch.ones(rows, 8)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss

def fail():
    batch = torch.ones(1 << 18)
    raise ValueError(len(batch))

class Context:
    def __init__(self, link):
        self.batch = torch.ones(1 << 18)
        self.itself = link(self)

class Sign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x.sign()
        return ctx.result

def hook_on(tensor, link):
    tensor.register_hook(lambda grad, kept=link(tensor): grad)
"""

# kind, a word of the advice, the body of case(), and what FAULT stands for: first as is, then as advised.
FAULTS = {
    "list of losses": (
        "graph-kept", "item()", """
        model, optimizer = network()
        suspect = []
        for _ in range(100):
            loss = step(model, optimizer)
            suspect.append(FAULT)
        """, "loss", "loss.item()"),
    "validation without no_grad": (
        "graph-kept", "no_grad", """
        model, _ = network(128)
        suspect = []
        for _ in range(40):
            with FAULT():
                suspect.append(model(torch.ones(1024, 8)).mean())
        """, "torch.enable_grad", "torch.no_grad"),
    "validation that ends as a policy's pass does": (
        "graph-kept", "no_grad", """
        model, _ = network(128)
        suspect, labels = [], torch.zeros(1024, 1, dtype=torch.long)
        for _ in range(40):
            with FAULT():
                suspect.append(model[:3](torch.ones(1024, 8)).log_softmax(-1).gather(-1, labels))
        """, "torch.enable_grad", "torch.no_grad"),
    "fifty losses of a tiny model": (
        "graph-kept", "item()", """
        model = nn.Sequential(nn.Linear(8, 2), nn.Linear(2, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
        suspect = []
        for _ in range(50):
            loss = step(model, optimizer)
            suspect.append(FAULT)
        """, "loss", "loss.item()"),
    "gradients that add up their graphs": (
        "graph-chain", ".grad to None", """
        suspect, _ = network()
        for _ in range(60):
            FAULT
            suspect(torch.ones(4, 8)).square().mean().backward(create_graph=True)
        """, "pass", "suspect.zero_grad(set_to_none=True)"),
    "retain_graph": (
        "graph-kept", "retain_graph", """
        model, _ = network(128)
        suspect = []
        for _ in range(40):
            loss = model(torch.ones(1024, 8)).mean()
            loss.backward(retain_graph=True)
            suspect.append(FAULT)
        """, "loss", "loss.detach()"),
    "running total": (
        "graph-chain", "item()", """
        model, optimizer = network()
        suspect = 0
        for _ in range(100):
            loss = step(model, optimizer)
            suspect += FAULT
        """, "loss", "loss.item()"),
    "running total in validation": (
        "graph-chain", "no_grad", """
        model, _ = network(128)
        suspect = 0
        for _ in range(40):
            with FAULT():
                suspect = suspect + model(torch.ones(1024, 8)).mean()
        """, "torch.enable_grad", "torch.no_grad"),
    "hidden state": (
        "graph-chain", "detach()", """
        cell, suspect = nn.RNNCell(8, 8), torch.zeros(1, 8)
        optimizer = torch.optim.SGD(cell.parameters(), lr=1e-3)
        for _ in range(200):
            suspect = cell(torch.ones(1, 8), FAULT)
            cell.weight_hh.sum().backward()
            optimizer.step()
        """, "suspect", "suspect.detach()"),
    "a large model's first losses": (
        "graph-kept", "item()", """
        model = nn.Sequential(*[nn.Linear(8, 8) for _ in range(100)])
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
        suspect = []
        for _ in range(5):
            loss = step(model, optimizer)
            suspect.append(FAULT)
        """, "loss", "loss.item()"),
    "a dict of losses": (
        "graph-kept", "item()", """
        model, optimizer = network()
        suspect = {}
        for number in range(100):
            loss = step(model, optimizer)
            suspect[number] = {"loss": FAULT}
        """, "loss", "loss.item()"),
    "a long deque of losses": (
        "graph-kept", "item()", """
        model, optimizer = network()
        suspect = collections.deque(maxlen=1000)
        for _ in range(100):
            loss = step(model, optimizer)
            suspect.append(FAULT)
        """, "loss", "loss.item()"),
    "a running total when updates leave the weights' versions alone": (
        "graph-chain", "item()", """
        model, _ = network()
        suspect = 0
        for _ in range(100):
            loss = model(torch.ones(4, 8)).square().mean()
            loss.backward()
            suspect += FAULT
        """, "loss", "loss.item()"),
    "running mean": (
        "graph-chain", "item()", """
        model, optimizer = network()
        suspect = 0
        for _ in range(100):
            loss = step(model, optimizer)
            suspect = 0.9 * suspect + 0.1 * FAULT
        """, "loss", "loss.item()"),
    "a buffer with history": (
        "graph-chain", "no_grad", """
        model, optimizer = network()
        model.register_buffer("suspect", torch.zeros(1))
        for _ in range(100):
            step(model, optimizer)
            with FAULT():
                model.suspect = 0.9 * model.suspect + 0.1 * model(torch.ones(8))
        """, "torch.enable_grad", "torch.no_grad"),
    "a moving average of weights": (
        "graph-chain", "no_grad", """
        weights = [nn.Parameter(torch.ones(4)) for _ in range(20)]
        optimizer = torch.optim.SGD(weights, lr=1e-3)
        suspect = [weight.detach().clone() for weight in weights]
        for _ in range(60):
            sum(weights).sum().backward()
            optimizer.step()
            with FAULT():
                suspect = [mean.lerp(weight, torch.tensor(0.1)) for mean, weight in zip(suspect, weights)]
        """, "torch.enable_grad", "torch.no_grad"),
    "a hidden state in inference": (
        "graph-chain", "no_grad", """
        cell, suspect = nn.RNNCell(8, 8), torch.zeros(1, 8)
        with FAULT():
            for _ in range(4200):
                suspect = cell(torch.ones(1, 8), suspect)
        """, "torch.enable_grad", "torch.no_grad"),
    "a large step's losses, kept for one backward pass": (
        "graph-kept", "backward() on each", """
        model, _ = network(128)
        suspect = []
        for _ in range(40):
            suspect.append(model(torch.ones(1024, 8)).mean())
            FAULT
        """, "pass", "suspect.pop().backward()"),
    "slices": (
        "view-pins-storage", "clone()", """
        suspect = [torch.ones(512, 512)[0]FAULT for _ in range(20)]
        """, "", ".clone()"),
    "array slices": (
        "view-pins-storage", "copy()", """
        suspect = [torch.ones(512, 512).numpy()[0]FAULT for _ in range(20)]
        """, "", ".copy()"),
    "stored exceptions": (
        "traceback-frames", "str(error)", """
        suspect = []
        for _ in range(20):
            try:
                fail()
            except ValueError as error:
                suspect.append(FAULT)
        """, "error", "str(error)"),
    "cycles": (
        "cycle-garbage", "weakref", """
        gc.disable()
        for _ in range(20):
            Context(FAULT)
        """, "lambda x: x", "weakref.ref"),
    "cycles through a ctx, which the collector can free": (
        "cycle-garbage", "gc.collect()", """
        gc.disable()
        for _ in range(20):
            Sign.apply(torch.ones(1 << 18, requires_grad=True))
        FAULT
        """, "pass", "gc.collect()"),
    "stale optimizer state": (
        "optimizer-stale-state", "state.pop", """
        suspect = torch.optim.Adam([nn.Parameter(torch.ones(1))])
        for _ in range(10):
            old, latent = suspect.param_groups[0]["params"][0], nn.Parameter(torch.ones(1 << 18))
            suspect.param_groups[0]["params"] = [latent]
            FAULT
            latent.sum().backward()
            suspect.step()
        """, "pass", "suspect.state.pop(old, None)"),
    "cycles through C++": (
        "cycle-native", "its own hooks", """
        for _ in range(20):
            hook_on(torch.ones(1 << 18, requires_grad=True).neg(), FAULT)
        gc.collect()
        """, "lambda x: x", "weakref.ref"),
}  # fmt: skip

HEALTHY = {
    "a sequence loss after its backward pass": """
        cell, head = nn.LSTMCell(8, 8), nn.Linear(8, 1)
        optimizer = torch.optim.SGD([*cell.parameters(), *head.parameters()], lr=1e-3)
        for _ in range(3):
            state, loss, outputs = None, 0, []
            for _ in range(120):
                state = cell(torch.ones(1, 8), state)
                outputs.append(head(state[0]))
                loss = loss + outputs[-1].sum()
            loss.backward()
            optimizer.step()
        """,
    "per-timestep losses after their backward pass": """
        cell, head = nn.GRUCell(8, 8), nn.Linear(8, 1)
        for _ in range(3):
            state, parts = None, []
            for _ in range(120):
                state = cell(torch.ones(1, 8), state)
                parts.append(head(state).sum())
            torch.stack(parts).sum().backward()
        """,
    "a deep forward pass with every hidden state kept": """
        layers = [nn.Linear(64, 64) for _ in range(100)]
        states = [torch.ones(1024, 64)]
        for layer in layers:
            states.append(states[-1] + layer(states[-1]).tanh())
        penalty = sum(layer.weight.norm() for layer in layers)
        """,
    "micro-batches that wait for one backward pass": """
        model, _ = network(128)
        losses = [model(torch.ones(4096, 8)).mean() for _ in range(8)]
        """,
    "gradient accumulation": """
        model, optimizer = network()
        for _ in range(4):
            optimizer.step()
            losses = []
            for _ in range(64):
                losses.append(model(torch.ones(4, 8)).square().mean() / 64)
                losses[-1].backward()
        """,
    "an episode that waits for its backward pass": """
        policy = nn.Sequential(nn.Linear(8192, 16), nn.ReLU(), nn.Linear(16, 4))
        log_probabilities = []
        for _ in range(600):
            actions = torch.distributions.Categorical(logits=policy(torch.ones(1, 8192)))
            log_probabilities.append(actions.log_prob(actions.sample()))
        """,
    "an episode of continuous actions, with its critic's values": """
        policy, critic = nn.Linear(8192, 2), nn.Sequential(nn.Tanh(), nn.Linear(8192, 1))
        log_probabilities, values = [], []
        for _ in range(600):
            actions = torch.distributions.Normal(policy(torch.ones(1, 8192)), 1)
            log_probabilities.append(actions.log_prob(actions.sample()))
            values.append(critic(torch.ones(1, 8192)))
        """,
    "an episode after its backward pass": """
        policy, optimizer = network()
        for _ in range(3):
            actions = [torch.distributions.Normal(policy(torch.ones(8)), 1) for _ in range(100)]
            log_probabilities = [action.log_prob(action.sample()) for action in actions]
            loss = -torch.cat(log_probabilities).sum()
            loss.backward()
            optimizer.step()
        """,
    "truncated backpropagation through time": """
        cell, state = nn.GRUCell(8, 8), torch.zeros(1, 8)
        optimizer = torch.optim.SGD(cell.parameters(), lr=1e-3)
        for _ in range(10):
            state, loss = state.detach(), 0
            for _ in range(100):
                state = cell(torch.ones(1, 8), state)
                loss += state.sum()
            loss.backward()
            optimizer.step()
        """,
    "a GAN with a gradient penalty": """
        generator, (critic, optimizer) = nn.Linear(8, 8), network(128)
        for _ in range(20):
            fake = generator(torch.ones(8192, 8))
            (slope,) = torch.autograd.grad(critic(fake).sum(), fake, create_graph=True)
            losses = {"critic": critic(fake.detach()).mean(), "penalty": slope.square().mean()}
            sum(losses.values()).backward(retain_graph=True)
            optimizer.step()
        """,
    "a short window of losses": """
        model, optimizer = network()
        window = collections.deque((step(model, optimizer) for _ in range(200)), maxlen=100)
        """,
    "views that cover their tensor": """
        chunks = [chunk for _ in range(20) for chunk in torch.ones(512, 512).chunk(8)]
        dataset = torch.ones(1 << 16, 128)
        batch = dataset[:32]
        """,
}


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, PRELUDE, needs=["numpy"])


def run_cases(job, bodies):
    """Leaves each body suspended as a generator of its own, so that one look can judge them all."""
    job.run("forget_cases(); gc.enable(); gc.collect()")
    for name, body in bodies.items():
        function = re.sub(r"\W", "_", name)
        indented = textwrap.indent(textwrap.dedent(body), "    ")
        job.run(
            f"def {function}():{indented}    yield\n"
            f"running_{function} = {function}()\nnext(running_{function})\ndel {function}"
        )


def findings_after(heapscope, job, bodies):
    run_cases(job, bodies)
    # What malloc keeps from the cases before is not this case's doing.
    return [finding for finding in heapscope.attach(job)["findings"] if finding["kind"] != "malloc-free"]


def test_healthy_patterns_get_no_finding(heapscope, job):
    assert findings_after(heapscope, job, HEALTHY) == []


def test_each_fault_goes_away_with_its_advice(heapscope, job):
    mended = {name: body.replace("FAULT", advised) for name, (_, _, body, _, advised) in FAULTS.items()}
    assert findings_after(heapscope, job, mended) == []


def test_explain_gives_the_reason_for_an_excuse(heapscope, job):
    run_cases(job, {"case": HEALTHY["an episode that waits for its backward pass"]})
    (excuse,) = [each for each in heapscope.attach(job)["excused"] if "log_probabilities" in each["path"]]
    assert excuse["kind"] == "graph-kept"
    assert "policy's log-probabilities" in excuse["reason"]
    assert excuse["reason"] in " ".join(heapscope.run("attach", job.pid, "--explain").stdout.split())


def test_a_finding_gives_the_line_that_adds_to_the_holder(heapscope, job):
    (finding,) = findings_after(heapscope, job, {"case": """
        class Logger:
            def __init__(self):
                self.values = []
            def mean(self):
                return sum(self.values) / len(self.values)
            def log(self, value):
                self.values.append(value)
        weight, logger = torch.ones(1, requires_grad=True), Logger()
        for _ in range(400):
            logger.log(weight.tanh().exp())
            logger.values[-1].backward()
        """})  # fmt: skip
    assert (finding["path"], finding["location"].split(":")[1]) == (
        "__main__.running_case.logger.values",
        "8",
    )


# These come last, because a cycle through C++ can never be freed again.
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_its_finding(heapscope, job, name):
    kind, advice, body, fault, _ = FAULTS[name]
    (finding,) = findings_after(heapscope, job, {"case": body.replace("FAULT", fault)})
    assert finding["kind"] == kind
    assert advice in finding["fix"]
    assert ("suspect" if "suspect" in body else "garbage") in finding["path"]
