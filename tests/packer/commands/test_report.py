"""The HTML report."""

import shutil

from playwright.sync_api import sync_playwright
from servers import needed
from support import (
    build_coco,
    cli,
    noise,
    not_on_windows,
    shapes_coco,
)

import packer
from packer.commands.look.report import report
from reader.store.pack import store_of

NASTY = '<img src=x onerror="document.title=1">$title</pre>'


@not_on_windows
def test_report_in_a_browser(tmp_path):
    coco = shapes_coco(tmp_path)
    coco["categories"][0]["name"] = NASTY
    coco["annotations"][0]["bbox"][2] = 500
    coco["annotations"].append({"id": 0, "image_id": 100, "caption": NASTY})
    cli("report", build_coco(tmp_path, coco).path, "-o", tmp_path / "r.html")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=needed(shutil.which("chromium"), "Chromium"), args=quiet
        )
        page, events = browser.new_page(offline=True), []
        page.on("request", lambda request: events.append(request.url.partition(":")[0]))
        page.on("pageerror", events.append)
        page.goto((tmp_path / "r.html").as_uri())
        cards = page.locator("figure:visible")
        assert (cards.count(), page.title()) == (20, "out.pack")
        assert NASTY in page.locator("#sample-0").inner_text()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.select_option("[name=label]", label=NASTY)
        assert cards.count() == 10
        page.select_option("[name=label]", "")
        page.select_option("[name=finding]", "box_clipped")
        assert cards.get_attribute("id") == "sample-1"
        page.uncheck("[name=masks]")
        assert [page.locator(f"img.{layer}:visible").count() for layer in ("masks", "boxes")] == [
            0,
            1,
        ]
        assert set(events) <= {"file", "data"}


def test_report_size_is_bounded(tmp_path):
    sizes = []
    for count in (400, 12_000):
        samples = [{"image": noise(2, 2, seed=i), "label": i // 2} for i in range(count)]
        packer.write(samples, tmp_path / "p", fields={"image": {"kind": "image"}})
        sizes.append(report(store_of(tmp_path / "p"), tmp_path / "r.html")["bytes"])
    assert sizes[1] < 1.2 * sizes[0]
