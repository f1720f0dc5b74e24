"""The rows of the table: which figures each needs, and what it compares them with."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

from bench.measures import MAX_MEMORY, Figures
from bench.targets import FINETUNE, SMALL, NotMeasuredError, Workload, deep, reference, wide

LARGEST_SCALE = 10
LIGHT_PAYLOAD = 0.01
# Ten times the heap may cost this many times as much.
LINEAR = 11
WIDTH = 200_000
# The other functions of fixtures/wide.py. The kernel's usual limits allow no more threads or mappings.
WIDE_SHAPES = {
    **dict.fromkeys(["attributes", "classes", "modules", "views", "cycles", "suspended"], 100_000),
    **dict.fromkeys(["sharers", "layers", "models", "descriptors"], 10_000),
    "mappings": 50_000,
    "threads": 5_000,
}
RELEASE = "the last release"
USUAL_GROUPS = ["reference", "small", "scale"]


@dataclass
class Results:
    rounds: dict[tuple[Workload, str], list[Figures]] = field(default_factory=dict)
    failures: dict[tuple[Workload, str], str] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    workload: Workload
    measure: str
    name: str = "seconds"

    def samples(self, results: Results) -> list[float]:
        key = self.workload, self.measure
        if key in results.failures:
            raise NotMeasuredError(results.failures[key])
        return [figures[self.name] for figures in results.rounds[key]]

    def median(self, results: Results) -> float:
        return statistics.median(self.samples(results))

    def spell(self, results: Results) -> str:
        samples = self.samples(results)
        values = statistics.median(samples), min(samples), max(samples)
        if self.name == "alone":
            return "{:.0%} ({:.0%}-{:.0%})".format(*values)
        if self.name in ("seconds", "first", "pause", "stated_pause"):
            return "{:.3g} s ({:.3g}-{:.3g})".format(*values)
        return "{:,.0f} MB ({:,.0f}-{:,.0f})".format(*(value / 1e6 for value in values))


@dataclass(frozen=True)
class Row:
    """`own` against another figure or a fixed bound. `most` is the target for their ratio, if it has one."""

    group: str
    title: str
    own: Figure
    other: Figure | float
    other_title: str
    most: float | None = None

    def figures(self) -> list[Figure]:
        return [self.own, self.other] if isinstance(self.other, Figure) else [self.own]

    def compare(self, results: Results) -> list[str]:
        if isinstance(self.other, Figure):
            other, against = self.other.median(results), f"{self.other_title}: {self.other.spell(results)}"
        else:
            other, against = self.other, self.other_title
        ratio = self.own.median(results) / other
        target = "" if self.most is None else f"{self.most:g}: {'met' if ratio <= self.most else 'missed'}"
        return [self.own.spell(results), against, f"{ratio:.3g}", target]

    def cells(self, results: Results) -> list[str]:
        try:
            return [self.title, *self.compare(results)]
        except NotMeasuredError as reason:
            return [self.title, "", f"{self.other_title}: not measured, as {reason}", "", ""]


class SameRow(Row):
    def compare(self, results: Results) -> list[str]:
        own, other = (figure.samples(results) for figure in self.figures())
        same = sum(a == b for a, b in zip(own, other))
        verdict = "met" if same == len(own) else "missed"
        return [f"the same in {same} of {len(own)} rounds", self.other_title, "", f"the same: {verdict}"]


def reference_rows() -> Iterator[Row]:
    job = reference()
    pause, seconds, peak = (Figure(job, "attach", name) for name in ("pause", "seconds", "peak"))
    comparisons: list[tuple[str, Figure, Figure | float, str, float]] = [
        ("report", seconds, Figure(job, "release"), RELEASE, 0.5),
        ("report", seconds, Figure(job, "guppy"), "guppy3", 0.6),
        ("memory", peak, Figure(job, "release", "peak"), RELEASE, 0.7),
        ("pause", pause, Figure(job, "collect"), "`gc.collect()`", 0.6),
        ("pause", pause, Figure(job, "release", "pause"), RELEASE, 1),
        ("a later look of a watch", Figure(job, "watch"), Figure(job, "watch", "first"), "the first", 0.7),
        ("on one core alone", Figure(job, "attach", "alone"), 1, "all of the time", 0.15),
        ("end after Ctrl-C or SIGTERM", Figure(job, "interrupted"), 1, "1 s", 1),
    ]
    for title, own, other, other_title, most in comparisons:
        yield Row("reference", f"reference: {title}", own, other, other_title, most)


def peer_rows(group: str, workload: Workload) -> Iterator[Row]:
    pause, seconds = Figure(workload, "attach", "pause"), Figure(workload, "attach")
    peak = Figure(workload, "attach", "peak")
    comparisons = [
        ("pause", pause, Figure(workload, "collect"), "`gc.collect()`"),
        ("pause", pause, Figure(workload, "floor"), "one core's copy"),
        ("pause", pause, Figure(workload, "attach", "stated_pause"), "`pause_seconds`"),
        ("pause", pause, Figure(workload, "gcore", "pause"), "`gcore`"),
        ("report", seconds, Figure(workload, "guppy"), "guppy3"),
        ("report", seconds, Figure(workload, "heapspy"), "heapspy"),
        ("memory", peak, Figure(workload, "attach", "other"), "non-payload"),
        ("memory", peak, Figure(workload, "attach", "other_anonymous"), "its anonymous part"),
    ]
    for title, own, other, other_title in comparisons:
        yield Row(group, f"{workload.file.removesuffix('.py')}: {title}", own, other, other_title)


def growth_rows(group: str, title: str, large: Workload, small: Workload) -> Iterator[Row]:
    for what, name in ("report", "seconds"), ("memory", "peak"):
        own, other = Figure(large, "unspooled", name), Figure(small, "unspooled", name)
        yield Row(group, f"{title}: {what}", own, other, "a tenth", LINEAR)


def scale_rows() -> Iterator[Row]:
    """Where the largest scale does not fit in memory, both are made smaller."""
    fitting = (scale for scale in range(LARGEST_SCALE, 0, -1) if reference(scale, LIGHT_PAYLOAD).fits())
    scale = next(fitting, 1)
    large, small = reference(scale, LIGHT_PAYLOAD), reference(scale / 10, LIGHT_PAYLOAD)
    yield from growth_rows("scale", f"{scale} times the reference's objects", large, small)
    for shape, title in ("holders", "holders"), ("blocks", "GPU blocks"):
        yield from growth_rows("scale", f"{WIDTH:,} {title}", wide(shape, WIDTH), wide(shape, WIDTH // 10))


def all_rows() -> Iterator[Row]:
    usual, light = reference(), reference(payload=LIGHT_PAYLOAD)
    pause, seconds = Figure(usual, "attach", "pause"), Figure(usual, "attach")
    yield from reference_rows()
    yield Row("small", "small job: report", Figure(SMALL, "attach"), Figure(SMALL, "release"), RELEASE, 0.6)
    yield from scale_rows()
    yield from peer_rows("peers", usual)
    for shape, count in WIDE_SHAPES.items():
        yield from growth_rows("width", f"{count:,} {shape}", wide(shape, count), wide(shape, count // 10))

    title = f"`--max-memory {MAX_MEMORY}`"
    yield Row("spool", f"{title}: anonymous", Figure(usual, "spooled", "anonymous"), 256 << 20, "256 MiB", 1)
    digests = Figure(usual, "spooled", "digest"), Figure(usual, "attach", "digest")
    yield SameRow("spool", f"{title}: holders", *digests, "no limit")
    yield Row("spool", f"{title}: pause", Figure(usual, "spooled", "pause"), pause, "no limit")
    yield Row("spool", f"{title}: report", Figure(usual, "spooled"), seconds, "no limit")

    heavy = Figure(reference(payload=3), "attach", "pause")
    yield Row("payload", "`PAYLOAD=3`: pause", heavy, pause, "`PAYLOAD=1`", 1.25)
    for shape, title, depth in (
        ("chain", "chain of 5 million nodes", 5_000_000),
        ("nested", "list nested a million deep", 1_000_000),
    ):
        yield from growth_rows("depth", title, deep(shape, depth), deep(shape, depth // 10))

    yield Row(
        "dump", "`dump`: size", Figure(usual, "dump", "size"), Figure(usual, "gcore", "size"), "`gcore`", 0.03
    )
    yield Row("dump", "`dump`: pause", Figure(usual, "dump", "pause"), pause, "`attach`")
    yield Row("core", "`core`: report", Figure(usual, "core"), seconds, "`attach`", 1.5)
    for title, name in ("anonymous", "anonymous"), ("with mapped pages", "peak"):
        own, other = Figure(usual, "core", name), Figure(light, "core", name)
        yield Row("core", f"`core`: {title}", own, other, f"`{light.settings[1]}`")
    yield from peer_rows("finetune", FINETUNE)


def table(rows: list[Row], results: Results) -> str:
    head = ["measure", "heapscope", "against", "ratio", "target"]
    lines = [head, ["---"] * len(head), *(row.cells(results) for row in rows)]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)
