"""Needs `pip install playwright`, and Chromium or Chrome on the PATH."""

import shutil
from contextlib import contextmanager

import pytest

playwright = pytest.importorskip("playwright.sync_api")

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")


@pytest.fixture(scope="module")
def opened():
    """Opens a run's report, and fails on any message, dialog or request but for the file itself."""

    @contextmanager
    def open_report(run, **options):
        page, address, events = browser.new_page(**options), (run / "report.html").as_uri(), []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address)
        yield page
        page.close()
        assert [each for each in events if not str(each).startswith("data:")] == [address]

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())
        yield open_report
        browser.close()


def column(table, label):
    at = table.locator("th").all_inner_texts().index(label) + 1
    return table.locator(f"tbody tr:visible td:nth-child({at})").all_inner_texts()


def test_tables_sort_and_search(opened, rescored):
    with opened(rescored) as page:
        table = page.locator("#signals")
        for label in "q", "Effect":
            before = sorted(map(float, column(table, label)))
            for expected in before, before[::-1]:
                table.get_by_text(label, exact=True).click()
                assert list(map(float, column(table, label))) == expected
        table.get_by_role("searchbox").fill("ldl gene2_")
        assert set(column(table, "Genes")) == {"GENE2_72"}


def test_hostile_names_run_nothing(opened, hostile):
    with opened(hostile[0]) as page:
        assert hostile[1] in page.title()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 200)")


def test_it_reads_without_scripts_and_on_a_phone(opened, windows):
    with opened(windows, java_script_enabled=False, viewport={"width": 390, "height": 800}) as page:
        assert len(column(page.locator("#signals"), "Lead")) > 10
        assert page.locator("img").first.bounding_box()["width"] < 390
        assert page.evaluate("document.documentElement.scrollWidth") == 390
