"""Reads the files that people write, groups and GPU profiles. Complaints name the file and line."""

import json
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

import yaml

from perfctr.model.errors import UsageError, suggestion

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_NODES = 100_000  # with every alias written out
MAX_EXPANDED = 4 * MAX_BYTES


def read_text(path: Path, what: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is too large for a {what}: the limit is 1 MiB.")
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8, -16 or -32, with or without BOM
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


def is_empty(node: yaml.Node | None) -> bool:
    return node is None or node.tag == "tag:yaml.org,2002:null"


class Document:
    """Works on YAML's node tree: that keeps line numbers, and leaves every scalar a string."""

    def __init__(self, origin: str) -> None:
        self.origin = origin

    def fail(self, at: yaml.Node | yaml.Event, problem: str) -> NoReturn:
        line = at.start_mark.line + 1 if at.start_mark else 1
        raise UsageError(f"{self.origin}, line {line}: {problem}")

    def _compose_within_limits(self, source: str, loader: Any) -> yaml.Node | None:
        """The limits are checked on the stream of events, before anything recurses."""
        anchors: dict[str | None, tuple[int, int]] = {}
        open_collections: list[tuple[str | None, int, int]] = []
        nodes = letters = 0
        for event in yaml.parse(source, loader):
            if isinstance(event, yaml.AliasEvent):
                if any(event.anchor == anchor for anchor, _, _ in open_collections):
                    self.fail(event, f"*{event.anchor} is inside what it stands for. Remove it.")
                more_nodes, more_letters = anchors.get(event.anchor, (1, 0))
                nodes, letters = nodes + more_nodes, letters + more_letters
            elif isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = 1, len(event.value)
                nodes, letters = nodes + 1, letters + len(event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                open_collections.append((event.anchor, nodes, letters))
                nodes += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, nodes_before, letters_before = open_collections.pop()
                anchors[anchor] = nodes - nodes_before, letters - letters_before
            if len(open_collections) > MAX_DEPTH:
                self.fail(event, f"it nests deeper than {MAX_DEPTH}. Check the brackets.")
            if nodes > MAX_NODES or letters > MAX_EXPANDED:
                self.fail(
                    event,
                    f"with its aliases written out, it has over {MAX_NODES:,} items or 4 MiB. "
                    "Split it into several files.",
                )
        root: yaml.Node | None = yaml.compose(source, loader)
        return root

    def compose(self, source: str) -> yaml.Node | None:
        """libyaml is ten times faster, and Python's own parser says better what is wrong."""
        try:
            try:
                fastest = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
                return self._compose_within_limits(source, fastest)
            except (yaml.YAMLError, UnicodeError):
                return self._compose_within_limits(source, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
            problem = ", ".join(filter(None, (error.context, error.problem)))
            raise UsageError(
                f"{self.origin}, line {line}: not valid YAML: {problem}.{hint}"
            ) from error
        except yaml.reader.ReaderError as error:
            line = source.count("\n", 0, error.position) + 1
            raise UsageError(
                f"{self.origin}, line {line}: it has a control character. Remove that."
            ) from error
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{self.origin} is not valid YAML: {error}.") from error

    def text(self, node: yaml.Node | None, what: str) -> str:
        if node is None or is_empty(node):
            return ""
        if not isinstance(node, yaml.ScalarNode):
            self.fail(node, f"{what} must be text. Put it in quotes if it starts with [ or {{.")
        # JSON escapes a rare character as two halves, which YAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()

    def number(self, node: yaml.Node, what: str) -> float:
        """Such as 3.35e12 or 3.35 * 10^12. NaN if it is none."""
        text = self.text(node, what)
        power = re.fullmatch(r"(?:([\d.]+) *[*x] *)?10 *(?:\^|\*\*) *([-+]?\d+)", text)
        try:
            return float(f"{power[1] or 1}e{power[2]}" if power else text)
        except ValueError:
            return math.nan

    def check_key(self, node: yaml.Node, key: str) -> None:
        """For a mapping that may have any keys."""

    def mapping(
        self, node: yaml.Node | None, what: str, keys: Collection[str] = ()
    ) -> dict[str, yaml.Node]:
        """With `keys`, only those are allowed, in any letter case. `<<` merges others in."""
        if node is None or is_empty(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            self.fail(node, f"{what} must be a mapping of 'key: value' lines.")
        items: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for key_node, item in node.value:
            if key_node.tag == "tag:yaml.org,2002:merge":
                for other in self.sequence(item):
                    merged = self.mapping(other, what, keys) | merged
                continue
            key = self.text(key_node, "a key")
            if not keys:
                self.check_key(key_node, key)
            elif (key := key.lower()) not in keys:
                hint = suggestion(key, keys) or f" It can have: {', '.join(keys)}."
                if node.flow_style and is_empty(item):
                    hint = " Inside { }, put text that has a comma in quotes."
                self.fail(key_node, f"unknown key '{key}' in {what}.{hint}")
            if key in items:
                self.fail(key_node, f"'{key}' appears twice in {what}. Remove or rename one.")
            items[key] = item
        return merged | items

    def sequence(self, node: yaml.Node | None) -> list[yaml.Node]:
        if node is None or is_empty(node):
            return []
        return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]
