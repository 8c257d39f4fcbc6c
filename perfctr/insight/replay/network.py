"""A network's latencies and bandwidths. docs/communication.md describes the file."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml

from perfctr.model.document import Document, read_text
from perfctr.model.errors import UsageError, suggestion

FORMAT = 1
SHIPPED = Path(__file__).with_name("networks")
FASTEST = 1e15  # bytes a second
LEVELS = ("within_node", "between_nodes")
CHOICES = {
    "source": ("datasheet", "measured"),
    "progress": ("calls", "background"),
    "allreduce": ("auto", "doubling", "ring"),
}
# The least and the most that each can be, and how to write it.
NUMBERS = {
    "latency": (0, 1, "in seconds, such as 2e-6"),
    "bandwidth": (1e3, FASTEST, "in bytes a second, such as 25e9 for 200 Gbit/s"),
    "ranks_per_node": (1, 1e7, "as a whole number, such as 4"),
    "eager_limit": (0, 1e15, "as a whole number of bytes, such as 16384"),
}


@dataclass(frozen=True)
class Link:
    latency: float
    bandwidth: float


@dataclass(frozen=True)
class Network:
    name: str
    ranks_per_node: int
    within_node: Link | None
    between_nodes: Link | None
    source: str = "datasheet"
    eager_limit: int = 16384  # MPIs have 4 to 64 kB
    progress: str = "calls"
    allreduce: str = "auto"

    def require_links(self, ranks: int) -> None:
        needed = min(ranks, self.ranks_per_node) > 1, ranks > self.ranks_per_node
        for level, is_needed in zip(LEVELS, needed, strict=True):
            if is_needed and not getattr(self, level):
                raise UsageError(
                    f"{ranks} ranks, at {self.ranks_per_node} a node, need '{level}', which the "
                    f"network '{self.name}' lacks. Add its latency and bandwidth."
                )

    def to_yaml(self) -> str:
        given = {key: item for key, item in asdict(self).items() if item is not None}
        return yaml.safe_dump({"format": FORMAT, **given}, sort_keys=False, default_flow_style=None)


class _Parser(Document):
    def figure(self, items: dict[str, yaml.Node], key: str, owner: yaml.Node) -> float:
        least, most, form = NUMBERS[key]
        if key not in items:
            self.fail(owner, f"'{key}' is missing. Give it {form}.")
        number = self.number(items[key], key)
        if not least <= number <= most or ("whole" in form and not number.is_integer()):
            text = self.text(items[key], key)
            self.fail(items[key], f"{key} cannot be {text!r:.40}. Give it {form}.")
        return number

    def link(self, node: yaml.Node | None, level: str) -> Link | None:
        if not node or not (items := self.mapping(node, level, ("latency", "bandwidth"))):
            return None
        return Link(self.figure(items, "latency", node), self.figure(items, "bandwidth", node))

    def choice(self, items: dict[str, yaml.Node], key: str) -> str:
        word = self.text(items.get(key), key).lower() or CHOICES[key][0]
        if word not in CHOICES[key]:
            self.fail(items[key], f"{key} must be {' or '.join(CHOICES[key])}, not {word!r:.40}.")
        return word

    def network(self, source: str, default_name: str) -> Network:
        if (root := self.compose(source)) is None:
            raise UsageError(f"{self.origin} is empty. `perfctr calibrate --network` writes one.")
        keys = ("format", "name", "ranks_per_node", *LEVELS, "eager_limit", *CHOICES)
        items = self.mapping(root, "a network file", keys)
        if "format" in items and self.number(items["format"], "format") != FORMAT:
            self.fail(items["format"], f"this perfctr reads format {FORMAT} only. Upgrade perfctr.")
        given = "eager_limit" in items
        return Network(
            self.text(items.get("name"), "name") or default_name,
            int(self.figure(items, "ranks_per_node", root)),
            self.link(items.get(LEVELS[0]), LEVELS[0]),
            self.link(items.get(LEVELS[1]), LEVELS[1]),
            self.choice(items, "source"),
            int(self.figure(items, "eager_limit", root)) if given else Network.eager_limit,
            self.choice(items, "progress"),
            self.choice(items, "allreduce"),
        )


def unlimited(name: str) -> Network:
    """Messages cost nothing on it. It stands for a platform that only SimGrid reads."""
    return Network(name, 1, None, Link(0, FASTEST), "SimGrid platform")


def shipped() -> list[str]:
    return sorted(path.stem for path in SHIPPED.iterdir())


def find_network(word: str) -> Network:
    """A file, or a shipped one by its name."""
    path = Path(os.path.expanduser(word))
    if word.lower() in shipped():
        path = SHIPPED / f"{word.lower()}.yaml"
    elif not os.path.exists(path) and not path.suffix:
        raise UsageError(
            f"there is no network {word}.{suggestion(word, shipped())} There are "
            f"{', '.join(shipped())}. `perfctr calibrate --network` measures your own."
        )
    return _Parser(str(path)).network(read_text(path, "network file"), path.stem)
