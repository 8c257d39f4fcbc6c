"""The HTML report in a headless browser."""

import copy
import random
import shutil
from dataclasses import replace

import pytest
from support import TESTS

import perfctr
from perfctr.model.result import Result
from perfctr.report import files

HOSTILE = '</script></title><img src=x onerror="document.title=1">$\\frac{$ {{7*7}} \x1b[31m\ud800'


def recorded():
    return perfctr.load(TESTS / "data/workloads/h100.json")


def scaled(region, factors, **changes):
    metrics = {
        k: replace(v, value=v.value * factors[k]) if k in factors else v
        for k, v in region.metrics.items()
    }
    return replace(region, metrics=metrics, **changes)


def a_thousand_regions():
    result, chance = recorded(), random.Random(0)
    leaves, regions = [r for r in result if r.name not in ("streaming", "irregular")], []
    for outer in range(40):
        regions.append(replace(result["streaming"], name=f"layer {outer}"))
        for inner in range(24):
            slower = chance.lognormvariate(0, 0.6) + 1
            factors = {
                "gpu_time": slower,
                "flop_rate": 1 / slower,
                "arithmetic_intensity": chance.uniform(1, 4),
            }
            leaf = chance.choice(leaves)
            regions.append(
                scaled(leaf, factors, name=f"{leaf.name} {outer}.{inner}", parent=f"layer {outer}")
            )
    return replace(result, regions=regions)


def ranks(count):
    result, chance = recorded(), random.Random(0)

    def own(rank):
        regions = [scaled(r, {"gpu_time": chance.uniform(1, 1.1) + (rank == 3)}) for r in result]
        return replace(
            result, regions=regions, ranks=[rank], gpus=[replace(result.gpus[0], uuid=str(rank))]
        )

    return perfctr.merge(map(own, range(count)))


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. The test fails on any console message or other request."""
    context, troubles = (
        browser.new_context(offline=True, viewport={"width": 1280, "height": 900}),
        [],
    )

    def open_page(result, scheme="light"):
        path = tmp_path / "report.html"
        path.write_text(result) if isinstance(result, str) else files.write(result, path)
        page = context.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda r: r.url == path.as_uri() or troubles.append(r.url))
        page.emulate_media(color_scheme=scheme)
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not troubles


def names(page):
    return page.locator("#tree tbody tr:not([hidden]) .name").all_text_contents()


def test_the_page_has_the_run_the_verdicts_and_the_plots(show):
    page = show(replace(recorded(), warnings=["something was odd."], partial=True))
    assert all(word in page.inner_text("header") for word in ("./workloads", "H100", "cupti 13.0"))
    assert all(word in page.inner_text("#warnings") for word in ("Partial", "something was odd."))
    assert "bound by launches" in page.inner_text("#verdicts")
    assert "DRAM 3.35 TB/s" in page.text_content("#roofline svg")
    assert all(word in page.text_content("#timeline svg") for word in ("Power", "stencil"))
    assert "±" in page.inner_text("#row1")


def test_sorting_keeps_the_tree_and_folding_and_filtering_hide_rows(show):
    page = show(recorded())
    page.click("#tree thead >> text=GPU time")
    assert names(page)[:7] == [
        "streaming",
        "triad",
        "stencil",
        "transpose",
        "reduction",
        "irregular",
        "gather",
    ]
    page.click("#tree thead >> text=GPU time")
    assert names(page)[:2] == ["tiny_kernels", "polynomial"]
    page.click("#row0 .fold")
    assert names(page)[-1] == "streaming"
    page.fill("#filter", "STEN")
    assert names(page) == ["streaming", "stencil"]


def test_a_name_or_a_mark_opens_all_of_a_region_s_values(show):
    page = show(recorded())
    page.click("#row1 .name")
    assert all(word in page.inner_text("#details") for word in ("dram_read_bytes", "estimated ±"))
    page.click("#details >> text=Close")
    page.locator("#roofline a", has_text="polynomial").click()
    assert page.inner_text("#details h2") == "polynomial"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_the_page_in_both_themes(show, scheme):
    page = show(recorded(), scheme)

    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
        return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 765

    paper = brightness("body", "backgroundColor")
    assert (paper > 0.5) == (scheme == "light")
    for selector, style in (
        ("td", "color"),
        ("small", "color"),
        ("svg text", "fill"),
        ("svg text >> text=triad", "fill"),
    ):
        assert abs(brightness(selector, style) - paper) > 0.5


def test_a_thousand_regions(show):
    page = show(a_thousand_regions())
    assert len(names(page)) == 1000
    page.click("#tree thead >> text=Could gain")
    page.fill("#filter", "layer 39")
    assert names(page) == ["layer 39"]
    assert page.evaluate("document.body.scrollHeight") < 3000


def test_ranks_get_a_spread(show):
    page = show(ranks(8))
    assert set(page.locator("#spread tbody td:last-child").all_text_contents()) == {"3"}
    assert "of rank 0" in page.inner_text("#roofline h2")


def test_a_timeline_shows_counters_and_marked_regions(show, fake):
    code = """
        gpu.use()
        for name, read in (("heavy", 4e9), ("light", 1e9)):
            with region(name): gpu.launch(0.2, read=read, watts=400)
        gpu.sync()
    """
    result = fake.python("-g MEM,ENERGY -t 20ms", code, FAKE_LOG=1).result
    heavy = result.activity[0]
    rows = [
        r for r in result.timeline if heavy.starts[0] < (r.start + r.end) / 2e-9 < heavy.ends[0]
    ]
    assert sum(row["dram_read_bytes"].value for row in rows) == pytest.approx(4e9, rel=0.15)
    text = show(result).text_content("#timeline svg")
    assert all(word in text for word in ("heavy", "light", "DRAM bandwidth", "Mean power"))


def test_names_stay_text_everywhere(show):
    result = copy.deepcopy(recorded())
    result["triad"].metrics["flop_rate"] = result["triad"]["flop_rate"].named(HOSTILE, HOSTILE)
    result["stencil"].name = result["chase"].name = result.gpus[0].name = result.host = HOSTILE
    result.activity[2].region = HOSTILE
    result.command, result.warnings = [HOSTILE], [HOSTILE]
    page = show(result)
    page.click("#row2 .name")
    assert page.inner_text("#details h2").startswith('</script></title><img src=x onerror="doc')
    assert "{{7*7}} \\x1b[31m\\ud800" in page.inner_text("#details h2")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert "</script></title><img" in page.text_content("#roofline svg")


def test_a_result_with_nothing_in_it(show):
    assert "Nothing was measured" in show(Result()).inner_text("#regions")


def test_the_notebook_view_works_inside_its_frame(show):
    frame = show(recorded()._repr_html_()).frame_locator("iframe")
    frame.locator("#row1 .name").click()
    assert frame.locator("#details h2").inner_text() == "triad"
    frame.locator("#details >> text=Close").click()
    assert not frame.locator("#details").is_visible()
