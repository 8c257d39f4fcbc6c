"""Finds groups by name or path."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from perfctr import installed
from perfctr.groups import likwid
from perfctr.groups.model import BUILT_IN_NAMES, Group
from perfctr.groups.parse import COUNTER_NAME, is_yaml_group, parse_group
from perfctr.model.document import read_text
from perfctr.model.errors import UsageError, suggestion

LIKWID_SUFFIX = ".txt"
SUFFIXES = (".yaml", ".yml", LIKWID_SUFFIX)
MAX_USES_DEPTH = 4
MOST_WARNINGS = 5


def user_folder() -> Path:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(config) / "perfctr" / "groups"


def group_files() -> dict[str, Path]:
    """By upper-case name. A user's YAML group hides a built-in one of the same name.

    A LIKWID group does not: several share a name with ours, and lack the metrics that others use.
    """
    site = [Path(p) for p in os.environ.get("PERFCTR_GROUPS", "").split(os.pathsep) if p]
    folders = filter(_is_readable_folder, [*site, user_folder(), installed.GROUPS])
    paths = [path for folder in folders for path in sorted(folder.iterdir()) if _is_group(path)]
    files: dict[str, Path] = {}
    for path in sorted(paths, key=_is_likwid):
        files.setdefault(path.stem.upper(), path)
    return dict(sorted(files.items()))


def _is_likwid(path: Path) -> bool:
    return path.suffix.lower() == LIKWID_SUFFIX


def _is_group(path: Path) -> bool:
    """A folder of groups may hold other text files."""
    if not _is_likwid(path):
        return path.suffix.lower() in SUFFIXES
    try:
        return path.is_file() and likwid.is_group_file(read_text(path, "group file"))
    except UsageError:
        return False


def _is_readable_folder(path: Path) -> bool:
    return os.path.isdir(path) and os.access(path, os.R_OK)


def read_group(path: Path) -> Group:
    known: dict[Path, Group] = {}

    def read(path: Path, users: tuple[Path, ...]) -> Group:
        """`users` are the files that led to this one through `uses`."""
        if path in users or len(users) > MAX_USES_DEPTH:
            raise UsageError(f"{path} uses itself, or 'uses' nests deeper than {MAX_USES_DEPTH}.")
        if path not in known:
            source = read_text(path, "group file")
            if _is_likwid(path) and not is_yaml_group(source):
                source = likwid.to_yaml(source, str(path))
            known[path] = parse_group(
                source, str(path), path.stem.upper(), lambda n: read(_named(n), (*users, path))
            )
        return known[path]

    return read(path, ())


def _named(name: str) -> Path:
    files = group_files()
    if name.upper() not in files:
        raise UsageError(
            f"there is no group {name}.{suggestion(name, files)} `perfctr -a` lists the groups."
        )
    return files[name.upper()]


def unknown_joint_names(groups: list[Group]) -> Iterator[str]:
    """Warnings of joint metrics that no group could ever complete."""
    own = [g for g in groups if g.joint_metrics and Path(g.origin).parent != installed.GROUPS]
    known = {*BUILT_IN_NAMES, *(key for g in groups for key in (*g.metrics, *g.joint_metrics))}
    for path in group_files().values() if own else ():
        with contextlib.suppress(UsageError):
            known |= read_group(path).metrics.keys()
    for group in own:
        names = {name for metric in group.joint_metrics.values() for name in metric.formula.names}
        for name in sorted(names - known - group.events.keys())[:MOST_WARNINGS]:
            yield (
                f"{group.origin}: a joint metric is left out, as no group defines '{name}'."
                + suggestion(name, known)
            )


def find_group(word: str) -> Group:
    is_path = os.sep in word or word.lower().endswith(SUFFIXES)
    return read_group(Path(os.path.expanduser(word)) if is_path else _named(word))


def _raw_group(counters: list[str]) -> Group:
    """A name with no suffix means its .sum."""
    names = dict.fromkeys(
        name.lower() if "." in name else f"{name.lower()}.sum" for name in counters
    )
    events = "".join(f"  {name.replace('.', '_')}: {name}\n" for name in names)
    return parse_group(
        f"summary: Counters named with -g\nevents:\n{events}", "-g", "COUNTERS", find_group
    )


def _is_counter(word: str) -> bool:
    return bool(COUNTER_NAME.fullmatch(word)) and not word.lower().endswith(SUFFIXES)


def find_groups(options: Iterable[str]) -> list[Group]:
    """The groups and counters named by `-g` options, and the groups that those use."""
    lists = ([option] if os.path.isfile(option) else option.split(",") for option in options)
    words = [word.strip() for listed in lists for word in listed if word.strip()]
    words = [likwid.counter_of_slot(word) or word for word in words]
    named = [find_group(word) for word in words if not _is_counter(word)]
    found = [each for group in named for each in group.with_those_it_uses()]
    if counters := list(filter(_is_counter, words)):
        found.append(_raw_group(counters))
    groups: dict[str, Group] = {}
    for group in found:
        if groups.setdefault(group.name, group).source != group.source:
            first = groups[group.name].origin
            raise UsageError(f"{first} and {group.origin} are both {group.name}. Rename one.")
    if not groups:
        raise UsageError("name a group with -g. `perfctr -a` lists the groups.")
    return list(groups.values())
