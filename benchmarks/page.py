"""Size and speed of the HTML report with 1,000 regions. Needs Playwright and Chromium."""

import random
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

import perfctr
from perfctr.model.result import Activity, Result
from perfctr.report import files

RECORDED = Path(__file__).parent.parent / "tests/data/workloads/h100.json"
REGIONS, CALLS, TRIALS = 1000, 20, 5
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def large_result() -> Result:
    """Copies of an H100's regions, with seven groups and as many stretches as a result keeps."""
    result, chance = perfctr.load(RECORDED), random.Random(0)
    leaves, regions, activity = [region for region in result if region.calls > 1], [], []
    for n in range(REGIONS):
        leaf = leaves[n % len(leaves)]
        metrics = {
            key: replace(value, value=value.value and value.value * chance.uniform(0.5, 1))
            for key, value in leaf.metrics.items()
        }
        regions.append(replace(leaf, name=f"region {n}", parent=None, metrics=metrics))
        starts = [(call * REGIONS + n) * 200_000 for call in range(CALLS)]
        ends = [start + 150_000 for start in starts]
        activity.append(Activity(f"region {n}", 0, starts, ends, [1] * CALLS, [150_000] * CALLS))
    return replace(result, regions=regions, activity=activity)


def until_painted(page: Page, action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    page.evaluate(PAINTED)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        files.write(large_result(), path)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opening, clicking = [], []
        for trial in range(TRIALS):
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            opening.append(until_painted(page, partial(page.goto, path.as_uri())))
            link = f"find('#regions tbody').rows[{20 * trial}].querySelector('a')"
            clicking.append(until_painted(page, partial(page.evaluate, f"{link}.click()")))
            page.close()
        print(f"{REGIONS:,} regions: {path.stat().st_size / 1e6:.1f} MB")
        print(f"opens in {median(opening):.2f} s, answers a click in {median(clicking):.2f} s")


if __name__ == "__main__":
    main()
