"""Reads a group from YAML. Every complaint names the file and the line."""

import keyword
import re
from collections.abc import Callable, Collection
from typing import NoReturn

import yaml

from perfctr.errors import UsageError, suggestion
from perfctr.groups.formula import Formula
from perfctr.groups.model import BUILT_IN_NAMES, Group, Metric, Variant

COUNTER_NAME = re.compile(r"[a-z][a-z0-9_]*__[a-z0-9_.]+", re.IGNORECASE)
GROUP_KEYS = (
    "name",
    "summary",
    "description",
    "uses",
    "events",
    "metrics",
    "joint_metrics",
    "variants",
)
METRIC_KEYS = ("label", "unit", "formula")
VARIANT_KEYS = ("chips", "events", "metrics", "unsupported")


def parse_group(source: str, origin: str, default_name: str, find: Callable[[str], Group]) -> Group:
    """`find` gives the groups that this one uses, by name."""
    return _Parser(origin, find).group(source, default_name)


def is_yaml_group(source: str) -> bool:
    """Whether it is a mapping with any key of a group's."""
    try:
        root = yaml.compose(source, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return False
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    return any(str(key.value).lower() in GROUP_KEYS for key, _ in pairs)


def _is_empty(node: yaml.Node | None) -> bool:
    return node is None or node.tag == "tag:yaml.org,2002:null"


class _Parser:
    """Works on YAML's node tree: that keeps line numbers, and leaves every scalar a string."""

    def __init__(self, origin: str, find: Callable[[str], Group]) -> None:
        self.origin = origin
        self.find = find
        self.formula_nodes: dict[int, yaml.Node] = {}

    def fail(self, node: yaml.Node, problem: str) -> NoReturn:
        raise UsageError(f"{self.origin}, line {node.start_mark.line + 1}: {problem}")

    def compose(self, source: str) -> yaml.Node:
        try:
            root: yaml.Node | None = yaml.compose(source, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
            raise UsageError(
                f"{self.origin}, line {line}: not valid YAML: {error.problem}.{hint}"
            ) from error
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"{self.origin} is not valid YAML: {error}") from error
        if root is None:
            raise UsageError(f"{self.origin} is empty. A group needs 'events' or 'metrics'.")
        return root

    def text(self, node: yaml.Node | None, what: str) -> str:
        if node is None or _is_empty(node):
            return ""
        if not isinstance(node, yaml.ScalarNode):
            self.fail(node, f"{what} must be text. Put it in quotes if it starts with [ or {{.")
        return str(node.value).strip()

    def mapping(
        self, node: yaml.Node | None, what: str, keys: Collection[str] = ()
    ) -> dict[str, yaml.Node]:
        """With `keys`, only those are allowed; without, any key that a formula could use."""
        if node is None or _is_empty(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            self.fail(node, f"{what} must be a mapping of 'key: value' lines.")
        items: dict[str, yaml.Node] = {}
        for key_node, item in node.value:
            key = self.text(key_node, "a key")
            if keys and (key := key.lower()) not in keys:
                hint = suggestion(key, keys) or f" It can have: {', '.join(keys)}."
                if node.flow_style and _is_empty(item):
                    hint = " Inside { }, put text that has a comma in quotes."
                self.fail(key_node, f"unknown key '{key}' in {what}.{hint}")
            if not keys and (not key.isidentifier() or keyword.iskeyword(key)):
                self.fail(key_node, f"'{key}' cannot be a name. Use letters, digits and _.")
            if key in items:
                self.fail(key_node, f"'{key}' appears twice in {what}. Remove or rename one.")
            items[key] = item
        return items

    def sequence(self, node: yaml.Node | None) -> list[yaml.Node]:
        if node is None or _is_empty(node):
            return []
        return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]

    def event(self, name: str, node: yaml.Node) -> str:
        counter = self.text(node, f"event '{name}'")
        if name in BUILT_IN_NAMES:
            self.fail(node, f"'{name}' is a built-in value. Give the event another name.")
        if not COUNTER_NAME.fullmatch(counter):
            self.fail(
                node,
                f"event '{name}' needs a counter name such as dram__bytes_read.sum, "
                f"not {counter!r}. `perfctr -e` lists them.",
            )
        return counter

    def metric(self, key: str, node: yaml.Node, base: Metric | None = None) -> Metric:
        what = f"metric '{key}'"
        scalar = isinstance(node, yaml.ScalarNode)
        items = {"formula": node} if scalar else self.mapping(node, what, METRIC_KEYS)
        if _is_empty(items.get("formula")):
            self.fail(node, f"{what} needs a formula.")
        try:
            formula = Formula(self.text(items["formula"], "a formula"))
        except ValueError as error:
            self.fail(items["formula"], f"in {what}, {error}.")
        self.formula_nodes[id(formula)] = items["formula"]
        label = self.text(items.get("label"), "a label") or (base.label if base else key)
        unit = self.text(items.get("unit"), "a unit") or (base.unit if base else "")
        return Metric(label, unit, formula)

    def variant(self, node: yaml.Node, base: dict[str, Metric]) -> Variant:
        items = self.mapping(node, "a variant", VARIANT_KEYS)
        chips = [self.text(chip, "a chip") for chip in self.sequence(items.get("chips"))]
        if not chips:
            self.fail(node, "a variant needs 'chips', such as [GH100, 'AD*'].")
        events = self.mapping(items.get("events"), "events")
        metrics = self.mapping(items.get("metrics"), "metrics")
        return Variant(
            chips,
            {k: None if _is_empty(n) else self.event(k, n) for k, n in events.items()},
            {
                k: None if _is_empty(n) else self.metric(k, n, base.get(k))
                for k, n in metrics.items()
            },
            self.text(items.get("unsupported"), "unsupported") or None,
        )

    def used(self, node: yaml.Node) -> Group:
        try:
            return self.find(self.text(node, "a group's name"))
        except UsageError as error:
            self.fail(node, str(error))

    def check_names(self, group: Group, where: str) -> None:
        known = {*BUILT_IN_NAMES, *group.events, *(key for g in group.uses for key in g.metrics)}
        for key, metric in group.metrics.items():
            for name in sorted(metric.formula.names - known):
                later = " Move that metric above this one." if name in group.metrics else ""
                hint = later or suggestion(name, known) or " Add it under 'events'."
                self.fail(
                    self.formula_nodes[id(metric.formula)],
                    f"metric '{key}' uses '{name}', which is not defined{where}.{hint}",
                )
            known.add(key)

    def group(self, source: str, default_name: str) -> Group:
        root = self.compose(source)
        items = self.mapping(root, "a group", GROUP_KEYS)
        events = self.mapping(items.get("events"), "events")
        metric_nodes = self.mapping(items.get("metrics"), "metrics")
        joint_nodes = self.mapping(items.get("joint_metrics"), "joint_metrics")
        uses = [self.used(node) for node in self.sequence(items.get("uses"))]
        if not events and not metric_nodes and not joint_nodes and not uses:
            self.fail(root, "a group needs 'events' or 'metrics'.")
        metrics = {key: self.metric(key, node) for key, node in metric_nodes.items()}
        group = Group(
            name=self.text(items.get("name"), "name") or default_name,
            summary=self.text(items.get("summary"), "summary"),
            description=self.text(items.get("description"), "description"),
            events={name: self.event(name, node) for name, node in events.items()},
            metrics=metrics,
            variants=[self.variant(node, metrics) for node in self.sequence(items.get("variants"))],
            uses=uses,
            joint_metrics={key: self.metric(key, node) for key, node in joint_nodes.items()},
            origin=self.origin,
            source=source,
        )
        self.check_names(group, "")
        for variant in group.variants:
            self.check_names(group.with_variant(variant), f" on {', '.join(variant.chips)}")
        return group
