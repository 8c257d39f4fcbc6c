"""A GPU's profile: the rates that it can reach. docs/formats.md describes the file."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from perfctr.model.document import Document, is_empty, read_text
from perfctr.model.errors import UsageError, suggestion

FORMAT = 1
SPELLINGS = (str(FORMAT), str(float(FORMAT)))
SHIPPED = Path(__file__).with_name("gpus")
SUFFIXES = (".json", ".yaml", ".yml")
SOURCES = ("measured", "datasheet")
DRAM_EFFICIENCY = 0.93  # the share of a datasheet's bandwidth that kernels reach
# Each figure's label and unit, and the least that it can be: less was written in another unit.
FIGURES = {
    "dram_bandwidth": ("DRAM bandwidth", "B/s", 1e8),
    "copy_bandwidth": ("The driver's device copy", "B/s", 1e8),
    "l2_bandwidth": ("L2 bandwidth", "B/s", 1e8),
    "shared_bandwidth": ("Shared memory bandwidth", "B/s", 1e8),
    "fp64_rate": ("FP64", "flop/s", 1e8),
    "fp64_peak": ("FP64 peak at the clock seen", "flop/s", 1e8),
    "fp32_rate": ("FP32", "flop/s", 1e8),
    "fp32_peak": ("FP32 peak at the clock seen", "flop/s", 1e8),
    "int32_rate": ("INT32", "op/s", 1e8),
    "fp16_rate": ("FP16 peak", "flop/s", 1e8),
    "issue_rate": ("Warp instruction peak", "op/s", 1e8),
    "tensor_fp64_rate": ("Tensor FP64 peak", "flop/s", 1e8),
    "tensor_tf32_rate": ("Tensor TF32 peak", "flop/s", 1e8),
    "tensor_bf16_rate": ("Tensor BF16 peak", "flop/s", 1e8),
    "tensor_fp16_rate": ("Tensor FP16 peak", "flop/s", 1e8),
    "tensor_fp8_rate": ("Tensor FP8 peak", "flop/s", 1e8),
    "tensor_int8_rate": ("Tensor INT8 peak", "op/s", 1e8),
    "sm_count": ("SMs", "", 1),
    "clock": ("SM clock", "Hz", 1e7),
    "launch_time": ("Launch cost", "s", 1e-9),
    "idle_power": ("Idle power", "W", 0.1),
}
LARGEST_FACTOR = {"s": 1e6, "W": 1e5, "": 1e4}  # from the least to the most
# What an SM does in a cycle, for the rates that datasheets omit. It has 32 banks of 4 bytes, four
# schedulers, and 128 FP16 FMAs or more. L2 gives an H100's SM 31 B a cycle, and an H200's 37.
PER_SM_CYCLE = {"shared_bandwidth": 128, "issue_rate": 4, "fp16_rate": 256, "l2_bandwidth": 32}


@dataclass(frozen=True)
class Profile:
    """`name` is the driver's for the card. A figure that is not known is left out."""

    name: str
    source: str
    figures: dict[str, float]
    origin: str = ""
    notes: list[str] = field(default_factory=list)

    def attainable(self, key: str) -> float | None:
        derated = key == "dram_bandwidth" and self.source == "datasheet"
        number = self.figures.get(key)
        if not number and key in PER_SM_CYCLE and self.figures.keys() >= {"sm_count", "clock"}:
            return PER_SM_CYCLE[key] * self.figures["sm_count"] * self.figures["clock"]
        return number and number * (DRAM_EFFICIENCY if derated else 1)

    def to_json(self) -> str:
        about = {"format": FORMAT, "name": self.name, "source": self.source, "origin": self.origin}
        figures = {key: self.figures[key] for key in FIGURES if key in self.figures}
        return json.dumps({**about, **figures, "notes": self.notes}, indent=1) + "\n"


class _Parser(Document):
    def figure(self, key: str, node: yaml.Node) -> float:
        _, unit, least = FIGURES[key]
        text = self.text(node, key)
        number = self.number(node, key)
        if not least <= number <= least * LARGEST_FACTOR.get(unit, 1e12):
            example = {"s": "2e-6", "W": "70", "Hz": "1.4e9", "": "108"}.get(unit, "3.35e12")
            form = f"in {unit}" if unit else "as a number"
            self.fail(node, f"{key} cannot be {text!r:.40}. Give it {form}, such as {example}.")
        return number

    def profile(self, source: str, default_name: str) -> Profile:
        is_json = source.lstrip().startswith("{")  # which may be indented with tabs
        if (root := self.compose(source.replace("\t", " ") if is_json else source)) is None:
            raise UsageError(f"{self.origin} is empty. `perfctr calibrate` writes a profile.")
        for key, node in root.value if isinstance(root, yaml.MappingNode) else ():
            if key.value == "regions":
                self.fail(
                    key, "this is a result, not a GPU profile. `perfctr calibrate` makes one."
                )
            if str(key.value).lower() == "format" and self.text(node, "format") not in SPELLINGS:
                self.fail(node, f"this perfctr reads format {FORMAT} only. Upgrade perfctr.")
        keys = ("format", "name", "source", "origin", "notes", *FIGURES)
        items = self.mapping(root, "a GPU profile", keys)
        kind = self.text(items.get("source"), "source").lower() or "datasheet"
        if kind not in SOURCES:
            self.fail(items["source"], f"source must be measured or datasheet, not {kind!r:.40}.")
        given = {k: n for k, n in items.items() if k in FIGURES and not is_empty(n)}
        if "dram_bandwidth" not in given:
            self.fail(root, "a GPU profile needs at least 'dram_bandwidth'.")
        return Profile(
            name=self.text(items.get("name"), "name") or default_name,
            source=kind,
            figures={key: self.figure(key, node) for key, node in given.items()},
            origin=self.text(items.get("origin"), "origin"),
            notes=[self.text(note, "a note") for note in self.sequence(items.get("notes"))],
        )


def read_profile(path: Path) -> Profile:
    return _Parser(str(path)).profile(read_text(path, "GPU profile"), path.stem)


def shipped() -> dict[str, Profile]:
    """By short name, such as H100."""
    return {path.stem: read_profile(path) for path in sorted(SHIPPED.iterdir())}


def find_profile(word: str | os.PathLike[str]) -> Profile:
    """A file, or a shipped profile by its short name or the driver's name for the card."""
    word = os.fspath(word)
    if os.sep in word or word.lower().endswith(SUFFIXES):
        return read_profile(Path(os.path.expanduser(word)))
    profiles = shipped()
    for short, profile in profiles.items():
        if word.lower() in (short.lower(), profile.name.lower()):
            return profile
    begun = [short for short in profiles if short.lower().startswith(word.lower())]
    hint = f" Did you mean {' or '.join(begun)}?" if begun else suggestion(word, profiles)
    raise UsageError(
        f"there is no profile of {word}.{hint} There are "
        f"{', '.join(profiles)}. For another GPU, run `perfctr calibrate -o gpu.json` on it and "
        "name that file."
    )
