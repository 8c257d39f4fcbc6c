"""One page that needs no network. The template escapes every name; page/ holds its parts."""

import base64
import hashlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from perfctr.model.result import TIMES, Region, Result
from perfctr.model.value import Value
from perfctr.report import tables, tree, verdicts
from perfctr.report.plots import canvas, roofline, spread, timeline
from perfctr.report.text import amount, brief, interval, printable, quality, rounded

PAGE = Path(__file__).with_name("page")
MOST_ROWS, MOST_METRICS, MOST_SPREADS = 5000, 6, 200


@dataclass
class Cell:
    """`order` is what it sorts by."""

    text: str
    order: float | None = None
    doubt: str = ""
    tip: str = ""


def _cell(value: Value | None) -> Cell:
    if value is None:
        return Cell("")
    text = "n/a" if value.value is None else rounded(value.value, value.unit)
    if value.unit == "%" and 0 < (value.value or 0) < 0.01:
        return Cell("<0.01 %", value.value, tip=value.reason or "")
    doubt = interval(value).strip() or "est." if value.quality == "estimated" else ""
    return Cell(text, value.value, doubt, value.reason or "")


def _details(regions: list[Region]) -> dict[str, Any]:
    """Every value, for the script to show on request. A text that repeats is stored once."""
    texts: dict[str, int] = {}

    def lines(region: Region) -> Iterator[list[int]]:
        for values, labelled in ((region.metrics, True), (region.events, False)):
            for key, v in values.items():
                label = v.label if labelled and v.label else key
                cells = (label, key if labelled else "", amount(v), quality(v), v.reason or "")
                yield [texts.setdefault(printable(text), len(texts)) for text in cells]

    rows = [list(lines(region)) for region in regions]
    return {"rows": rows, "texts": list(texts)}


def _facts(result: Result) -> dict[str, str]:
    names = [gpu.name for gpu in result.gpus]
    facts = {
        "GPU": ", ".join(
            f"{names.count(n)} x {n}".removeprefix("1 x ") for n in dict.fromkeys(names)
        ),
        "Ranks": str(len(result.ranks) or ""),
        "Groups": ", ".join(group.name for group in result.groups) + " (--replay)" * result.replay,
        "Host": result.host[:200],
        "Started": result.started,
        "Exit status": "" if result.exit_status is None else str(result.exit_status),
        "Versions": ", ".join(f"{name} {version}" for name, version in result.versions.items()),
    }
    return {label: text for label, text in facts.items() if text}


def _figures(
    result: Result, nodes: list[tree.Node], over: list[spread.TimeSpread]
) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    if plot := roofline.Roofline(result):
        rows = {(node.region.name, node.region.gpu): row for row, node in enumerate(nodes)}
        links, tips = {}, {}
        for number, point in enumerate(plot.points):
            region = point.region
            row = rows.get((region.name, region.gpu), rows.get((region.name, None)))
            links[id(region)] = link = f"#point{number}" if row is None else f"#row{row}"
            rate, intensity = brief(region["flop_rate"]), brief(region["arithmetic_intensity"])
            tips[link] = f"{printable(region.name)}: {rate} at {intensity}"
        with canvas.drawing(roofline.HEIGHT) as figure:
            plot.draw(figure, links)
            figures["roofline"] = plot, Markup(canvas.inline(figure, "Roofline", tips))
    if history := timeline.Timeline(result):
        with canvas.drawing(history.height) as figure:
            history.draw(figure)
            figures["timeline"] = history, Markup(canvas.inline(figure, "Timeline"))
    if over:
        with canvas.drawing(spread.height(over)) as figure:
            spread.draw(figure, over)
            figures["spread"] = Markup(canvas.inline(figure, "Spread of times"))
    return figures


def render(result: Result) -> str:
    every = tree.nodes(result)
    nodes, over = tree.longest(every, MOST_ROWS), spread.of_times(result)
    found = result.verdicts()
    judged = {id(verdict.region): verdict for verdict in found}
    columns = {**TIMES, **dict(list(tree.headline(result).items())[:MOST_METRICS])}
    columns = {k: label for k, label in columns.items() if any(_has(n.region, k) for n in nodes)}
    row_of = {node: row for row, node in enumerate(nodes)}
    script = (PAGE / "report.js").read_text()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda item: printable(item) if type(item) is str else item,
    )
    environment.filters |= {"cell": _cell, "rounded": rounded}
    environment.filters |= {"sentence": verdicts.sentence, "gain": verdicts.gain}
    return environment.get_template("report.html").render(
        command=shlex.join(result.command),
        facts=_facts(result),
        warnings=[tables.PARTIAL] * result.partial + [" ".join(w.split()) for w in result.warnings],
        ranked=verdicts.by_gain(found, every)[: verdicts.MOST_LINES],
        figures=_figures(result, nodes, over),
        columns=columns,
        rows=[
            (node, row_of.get(node.parent or node), judged.get(id(node.region))) for node in nodes
        ],
        counted=any(region.launches for region in result.regions),
        has_verdicts=bool(judged),
        several_gpus=len({region.gpu for region in result.regions} - {None}) > 1,
        left_out=len(every) - len(nodes),
        spreads=over[:MOST_SPREADS],
        member="rank" if result.per_rank else "GPU",
        details=_details([node.region for node in nodes]),
        style=Markup((PAGE / "report.css").read_text()),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _has(region: Region, key: str) -> bool:
    return key in region and region[key].value is not None


def embedded(result: Result) -> str:
    """For a notebook. The frame keeps the two pages' styles and scripts apart."""
    frame = '<iframe sandbox="allow-scripts" style="width:100%;height:640px;border:0" srcdoc="{}">'
    return str(Markup(frame + "</iframe>").format(render(result)))
