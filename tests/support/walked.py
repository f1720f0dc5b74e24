"""The graph that the CPython walker makes of a job, as python/print_graph.c prints it."""

import collections
import dataclasses
import subprocess
from pathlib import Path

ROOT_KINDS = ["module", "frame", "interpreter", "native", "garbage"]
UNCOUNTED = 2**32 - 1

Edge = collections.namedtuple("Edge", "target label flags")
Thread = collections.namedtuple("Thread", "id name exception frames")
Frame = collections.namedtuple("Frame", "node function file line changing_line changes passes_keyword")


@dataclasses.dataclass(eq=False)
class Node:
    address: int = 0
    type: str = ""
    references: int = 0
    length: int = 0
    capacity: int = 0
    description: str = ""
    edges: list = dataclasses.field(default_factory=list, repr=False)
    blocks: list = dataclasses.field(default_factory=list, repr=False)

    @property
    def size(self):
        return sum(size for _, size in self.blocks)


class Walked:
    def __init__(self, heapscope, pid, *variable):
        program = Path(heapscope.path).with_name("print-graph")
        done = subprocess.run([program, str(pid), *variable], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        self.nodes = collections.defaultdict(Node)
        self.roots, self.threads, self.warnings = [], [], []
        for line in done.stdout.split("\n")[:-1]:
            kind, *fields = line.split("\t")
            getattr(self, f"read_{kind}")(*fields)
        self.at = {node.address: node for node in self.nodes.values()}

    def read_python(self, version, collector_enabled, folded):
        self.version, self.collector_enabled, self.folded = version, collector_enabled == "1", int(folded)

    def read_node(self, number, address, type_name, *rest):
        node = self.nodes[number]
        node.address, node.type, node.description = int(address), type_name, rest[-1]
        node.references, node.length, node.capacity = map(int, rest[:-1])

    def read_edge(self, source, target, label, flags):
        self.nodes[source].edges.append(Edge(self.nodes[target], label, flags))

    def read_block(self, owner, address, size):
        self.nodes[owner].blocks.append((int(address), int(size)))

    def read_root(self, number, kind, name):
        self.roots.append((ROOT_KINDS[int(kind)], name, self.nodes[number]))

    def read_thread(self, kernel_id, name, exception):
        self.threads.append(Thread(int(kernel_id), name, exception, []))

    def read_frame(self, number, function, file, *numbers):
        self.threads[-1].frames.append(Frame(self.nodes[number], function, file, *map(int, numbers)))

    def read_warning(self, message):
        self.warnings.append(message)

    def overcounted(self):
        """The nodes with more certain edges than references, each with the types that point at it."""
        sources = collections.defaultdict(list)
        for node in self.nodes.values():
            for edge in node.edges:
                if not set(edge.flags) & set("ug"):
                    sources[edge.target].append(node.type + edge.label)
        return [(node, types[:5]) for node, types in sources.items() if len(types) > node.references]

    def overlaps(self):
        blocks = sorted((*block, node.type) for node in self.nodes.values() for block in node.blocks)
        return [(a, b) for a, b in zip(blocks, blocks[1:]) if a[0] + a[1] > b[0]]

    def paths(self):
        """A shortest path to each node, from the strongest kind of root that reaches it."""
        paths = {}
        for kinds in (["module", "frame"], ["interpreter"], ["native"], ["garbage"]):
            queue = collections.deque(
                (node, name or f"<{kind}>", False) for kind, name, node in self.roots if kind in kinds
            )
            while queue:
                node, path, is_namespace = queue.popleft()
                if node in paths:
                    continue
                paths[node] = path
                for target, label, flags in node.edges:
                    if "a" in flags:
                        continue
                    if label == "<attributes>":
                        queue.append((target, path, True))
                    else:
                        is_name = is_namespace and label.startswith("['")
                        queue.append((target, path + (f".{label[2:-2]}" if is_name else label), False))
        return paths
