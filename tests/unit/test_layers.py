"""The C files' layers. import-linter checks those of the Python packages."""

import re
from graphlib import TopologicalSorter

from support import ROOT

SOURCES = ROOT / "csrc"
LAYERS = ["include", "base", "journal", "core", "cuda", "sources", "follow", "api", "mpi"]


def includes():
    """A .c file and its header count as one."""
    found = {}
    for path in SOURCES.glob("*/*.[ch]"):
        own = found.setdefault(path.with_suffix(""), set())
        for name in re.findall(r'#include "(.*)"', path.read_text()):
            places = (folder / name for folder in (path.parent, SOURCES, SOURCES / "include"))
            own.add(next(place for place in places if place.exists()).with_suffix(""))
        own.discard(path.with_suffix(""))
    return found


def test_each_c_file_includes_only_its_own_layer_and_those_above():
    upward = [
        (path, other)
        for path, others in includes().items()
        for other in others
        if LAYERS.index(other.parent.name) > LAYERS.index(path.parent.name)
    ]
    assert not upward


def test_no_c_files_include_each_other():
    graph = includes()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 25
