"""commbpf report --html, in Chromium."""

import shutil

import pytest
from harness import commbpf
from playwright.sync_api import sync_playwright
from synthetic import as_trace, coll, instant, process, span, world


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, save, tmp_path):
    """Every page must load with no request, script or complaint."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(str(what)))

    def open_report(*events):
        path = tmp_path / "report.html"
        assert commbpf("report", save(as_trace(*events)), "--html", path).returncode == 0
        page.goto(path.as_uri())
        assert (requests, complaints, page.locator("script").count()) == ([path.as_uri()], [], 0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield open_report
    page.close()


def send(rank, peer, size):
    args = {"op": "send", "comm": "0xa", "peer": peer, "bytes": size, "timing": "host"}
    return span("p2p", "MPI_Send", 0, 10, rank + 1, **args)


def by_title(page, selector):
    shapes = page.locator(selector).all()
    return {shape.locator("title").text_content(): shape for shape in shapes}


def test_the_page_draws_what_the_trace_has(show):
    colls = [coll(dur=1000, bytes=size) for size in (1000, 10**5, 10**7)]
    phases = [span("init", "MPI_Init", 0, 400), span("init", "modex", 0, 100, id=2, parent=1)]
    page = show(*world(3), *colls, *phases, send(0, 2, 4096), send(2, 1, 1024))

    assert page.locator("#ops-table tr").count() == 1 + 5
    assert "Time spent communicating: lowest" in page.inner_text("body")

    points = by_title(page, "#bandwidth-chart circle")
    names = ["512 B: >0.0010", "64 KiB: >0.10", "8 MiB: >10.0"]
    low, mid, high = (points[f"nccl allreduce, n=2, {name} GB/s"].bounding_box() for name in names)
    assert mid["x"] - low["x"] == pytest.approx(high["x"] - mid["x"], abs=1)
    assert low["y"] - mid["y"] == pytest.approx(mid["y"] - high["y"], abs=1)
    assert low["x"] < high["x"] and low["y"] > high["y"]

    cells, frame = by_title(page, ".heat"), page.locator(".frame").bounding_box()
    assert cells.keys() == {"0 to 2: 4 KiB", "2 to 1: 1 KiB"}
    for title, cell in cells.items():
        box = cell.bounding_box()
        place = [round(3 * (box[axis] - frame[axis]) / frame["width"]) for axis in "yx"]
        assert title.startswith("{} to {}".format(*place))
    dark, light = (float(cell.get_attribute("fill-opacity")) for cell in cells.values())
    assert dark > light > 0

    total, modex = (bar.bounding_box() for bar in page.locator("#phases-table .bar div").all()[:2])
    assert modex["width"] == pytest.approx(total["width"] / 4, abs=1)


def test_a_thousand_ranks_share_cells(show):
    page = show(*world(1024), *(send(rank, (rank + 1) % 1024, 1024) for rank in range(1024)))
    assert page.locator(".heat").count() == 2 * 64
    assert page.locator(".heat title").first.text_content() == "0 to 0: 15 KiB"
    assert "the sum of 16 ranks" in page.inner_text("body")


def test_names_stay_text(show):
    name = "<img src=x onerror=alert(1)></text>&lt;\"'"
    site = instant("site", 1, site=1, symbol=name)
    events = [span("api", name, 0, 5, timing="host", site=1), span("init", name, 0, 5), site]
    page = show(process(1, host=name), instant("warning", message=name), send(0, 1, 8), *events)
    assert page.locator("img").count() == 0
    for part in ("#ranks-table", "#sites-table", "#phases-table", ".heat-map"):
        assert name in page.text_content(part)
    assert f"the first: {name}." in page.inner_text("body")


def test_an_empty_trace_says_so(show):
    text = show().inner_text("body")
    assert "No collective, send or receive" in text and "No call has both a size and a time" in text
