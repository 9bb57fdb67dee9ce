"""The HTML report, in Chromium."""

import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from servers import needed, web_server
from support import (
    build,
    build_coco,
    build_pairs,
    finding,
    noise,
    not_on_windows,
    one_image,
    save,
    shapes_coco,
)

import packer
import reader
from packer.commands import display
from packer.commands.look.inspection import overview
from packer.commands.report import census as report_census
from packer.commands.report import findings as report_findings
from packer.commands.report import gallery as report_gallery
from packer.commands.report import instances as report_instances
from packer.commands.report.report import report
from reader.store.pack import store_of

NASTY = '<img src=x onerror="document.title=1">$title</pre></template></script>'
LONG = "a very long name of a class that goes on and on, and differs only at its end: "
NAMES = ["zebra", "dog", "Ému", LONG + "10", LONG + "2", "Ant"]
BOXES = [(10, 20, 50, 60), (120, 10, 190, 90), (120, 10, 190, 90)]
IMAGE = {"image": {"kind": "image"}}
both_ways = pytest.mark.parametrize("visit", ["file", "served"], indirect=True)


@pytest.fixture(scope="module")
def browser():
    quiet = ["gpu", "quic", "background-networking", "component-update"]
    chromium = needed(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        arguments = [f"--disable-{name}" for name in quiet]
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with web_server(tmp_path_factory.getbasetemp()) as server:
        yield server


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since Chromium takes longer to open it than most of them to run."""
    return browser.new_page()


@pytest.fixture
def visit(tab, server, tmp_path_factory, request):
    """Opens a report. The page must raise no error and ask for nothing but itself."""
    served, events, addresses = getattr(request, "param", "file") == "served", [], set()
    listeners = {
        "request": lambda request: events.append(request.url.partition("#")[0]),
        "pageerror": lambda error: events.append(f"error: {error}"),
    }
    tab.context.set_offline(not served)
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(file, width=1280, state=""):
        inside = file.relative_to(tmp_path_factory.getbasetemp()).as_posix()
        addresses.add(address := f"{server.url}/{inside}" if served else file.as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(address + state)
        return tab

    yield visit
    tab.goto("about:blank")  # so that the next test loads its page afresh
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert {event for event in events if not event.startswith("data:")} <= addresses


def written(pack, folder):
    report(store_of(pack), str(folder / "r.html"))
    return folder / "r.html"


@pytest.fixture(scope="module")
def animals(tmp_path_factory):
    """462 samples. The last 150 are blank, every second in a colour. Sample 7 is the one Ant."""
    root, samples = tmp_path_factory.mktemp("animals"), []
    for i in range(462):
        blank = np.full((4, 8, 3), (i - 300, i - 300, 0 if i % 2 else i - 300), np.uint8)
        image = blank if i >= 312 else noise(4, 8, 3, seed=i)
        samples.append({"image": image, "label": 5 if i == 7 else i % 5, "path": f"{i}.png"})
    packer.write(samples, root / "p", fields=IMAGE, classes=NAMES)
    return written(root / "p", root)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """One volume of 10 x 20 x 24 mm, whose mask labels a tenth of it."""
    root, mask = tmp_path_factory.mktemp("scan"), np.zeros((8, 10, 10), np.uint8)
    mask[2:4, :5, :8] = 1
    for name, voxels in (("image", noise(8, 10, 10)), ("mask", mask)):
        (root / name).mkdir()
        header = "ObjectType = Image\nNDims = 3\nDimSize = 10 10 8\nElementSpacing = 1 2 3\n"
        header += "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
        (root / name / "a.mha").write_bytes(header.encode() + voxels.tobytes())
    source = {"type": "volumes", "root": root, "members": {"image": "image", "mask": "mask"}}
    pack = build({"source": source, "fields": {"mask": {"kind": "mask"}}}, root / "p")
    return written(pack, root)


@pytest.fixture(scope="module")
def poses(tmp_path_factory):
    """Three pictures of 200 x 100. The first has the instances in `BOXES`, the others none."""
    root = tmp_path_factory.mktemp("poses")
    annotations = [
        {
            "category_id": 1 + n % 2,
            "bbox": [x, y, right - x, bottom - y],
            "segmentation": [[x, y, right, y, right, bottom, x, bottom]],
            "keypoints": [0, 0, 0, x + 1.5, y + 2, 2] if n else [0] * 6,
        }
        for n, (x, y, right, bottom) in enumerate(BOXES)
    ]
    points = {"keypoints": ["nose", NASTY]}
    categories = [{"id": 1, "name": "cat"} | points, {"id": 2, "name": NASTY} | points]
    coco = one_image(root, annotations, (100, 200), categories=categories)
    for n in (2, 3):
        save(root / f"images/{n}.png", noise(100, 200, 3, seed=n))
        coco["images"].append({"id": n, "file_name": f"{n}.png", "height": 100, "width": 200})
    return written(build_coco(root, coco), root)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """Samples 0 to 199 differ. 200 to 329 copy 0 to 129, from 220 on under another label.

    330 to 359 copy sample 100 too, and the last is the one ox. The gallery holds a few dozen.
    """
    root = tmp_path_factory.mktemp("copies")
    samples = [
        {"image": noise(3, 3, seed=seed), "label": int(220 <= i < 330), "path": f"{i}{NASTY}"}
        for i, seed in enumerate([*range(200), *range(130), *[100] * 30])
    ]
    samples[-1]["label"] = 2
    packer.write(samples, root / "p", fields=IMAGE, classes=["cat", NASTY, "ox"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_gallery, "_SAMPLES", 12)
        return written(root / "p", root)


def showing(page):
    return page.locator("figure:visible").evaluate_all("all => all.map(f => +f.dataset.sample)")


def values(page):
    names, cells = (page.locator(f"dialog {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, cells, strict=True))


def instances(page):
    """By column."""
    rows = page.locator("dialog tr").evaluate_all(
        "all => all.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    )
    return {head: cells for head, *cells in zip(*rows, strict=True)}


def partners(page):
    return page.locator(".copies li").all_inner_texts()


def too_wide(page):
    """What scrolls sideways or is cut off. Only the table of instances may."""
    return page.locator("html, body *:not(.instances, select)").evaluate_all(
        "all => all.filter(e => e.checkVisibility() && e.clientWidth)"
        ".filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.tagName + '.' + e.className)"
    )


def table(page):
    rows = page.locator("#classes tbody tr").all_inner_texts()
    return {name: rest for name, *rest in (row.strip().split("\t") for row in rows)}


@not_on_windows
def test_instances_and_users_text(tmp_path, visit):
    coco = shapes_coco(tmp_path)
    coco["categories"][0]["name"] = NASTY
    coco["annotations"][0]["bbox"][2] = 500
    coco["annotations"][2]["category_id"] = 3  # so that sample 2 has two cats
    coco["annotations"].append({"id": 0, "image_id": 101, "caption": NASTY})
    page = visit(written(build_coco(tmp_path, coco), tmp_path))
    assert len(showing(page)) == 20
    assert "3 classes, by their number of instances" in page.inner_text("#classes")
    assert page.locator("#classes th").all_inner_texts() == ["Class", "Instances", "Samples"]
    assert table(page) == {"cat": ["16", "15"], NASTY: ["9", "9"], "ox": ["5", "5"]}
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.select_option("[name=label]", label=NASTY)
    assert showing(page) == [i for i in range(3, 20) if i % 4 > 1]
    page.select_option("[name=label]", "")
    page.select_option("[name=finding]", "box_clipped")
    assert showing(page) == [1]
    assert page.inner_text("output") == "Showing 1 of 1 sample with this finding."
    assert NASTY in page.inner_text("#sample-1")
    page.uncheck("[name=masks]")
    assert [page.locator(f"img.{name}:visible").count() for name in ("masks", "boxes")] == [0, 1]
    page.click("#sample-1")
    layers = page.locator("dialog img + img:visible")
    assert layers.count() == 2
    page.locator("dialog").get_by_label("masks").check()
    assert layers.count() == 3
    shown = values(page)
    each = {name: cell for name, (cell,) in instances(page).items()}
    assert sorted([*shown, *each]) == sorted(["#", *store_of(tmp_path / "out.pack").fields])
    assert (shown["captions"], each["labels"], shown["path"]) == (NASTY, "cat (3)", "1.png")
    x, y, _, height = coco["annotations"][0]["bbox"]
    corners = [x, y, coco["images"][1]["width"], y + height]
    assert [float(number) for number in each["boxes"].split(",")] == corners
    assert page.title() == "out.pack"


@not_on_windows
def test_the_close_up_shows_detail_that_the_tile_cannot(tmp_path, visit):
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (300, 160))
    sample = {"image": stripes, "vector": np.arange(5000), "story": "a" * 9000 + "the end"}
    packer.write([sample], tmp_path / "p", fields=IMAGE)
    page = visit(written(tmp_path / "p", tmp_path))
    assert page.inner_text("h1 + p").startswith("1 sample, ")
    tile = Image.open(io.BytesIO(page.locator("figure img").screenshot())).convert("L")
    page.click("figure")
    large = Image.open(io.BytesIO(page.locator("dialog img").screenshot())).convert("L")
    assert large.width > 3 * tile.width
    row = np.asarray(large)[large.height // 2, 2:-2] > 127
    assert abs(np.count_nonzero(np.diff(row)) - 319) <= 2
    shown = values(page)
    assert shown["vector"].split("\n") == [
        "The first 600 of 5,000 values:",
        ", ".join(map(str, range(600))),
    ]
    assert re.fullmatch(r"a{1000} \[7,007 characters left out\] a{993}the end", shown["story"])
    assert "The pack does not name its file" in page.inner_text(".member")


@not_on_windows
def test_the_close_up_by_keyboard_and_back(animals, visit):
    page = visit(animals)
    page.select_option("[name=label]", label="dog")
    first, second, *_, last = showing(page)
    dialog, title = page.locator("dialog"), page.locator("dialog h2 b")
    page.focus(f"#sample-{first} button")
    page.keyboard.press("Enter")
    expect(title).to_have_text(str(first))
    for key, index in [("ArrowLeft", first), ("ArrowRight", second)]:
        page.keyboard.press(key)
        assert values(page)["path"] == f"{index}.png"
    page.keyboard.press("Escape")
    expect(page.locator(f"#sample-{second} button")).to_be_focused()
    page.click(f"#sample-{last}")
    page.get_by_text("Previous").click()
    page.get_by_text("Next").click()
    expect(title).to_have_text(str(last))
    page.go_back()
    expect(dialog).to_be_hidden()
    expect(page.locator(f"#sample-{last} button")).to_be_focused()
    expect(page.locator(f"#sample-{last}")).to_be_in_viewport()
    page.go_forward()
    page.reload()
    expect(title).to_have_text(str(last))
    page.get_by_text("Close", exact=True).click()
    expect(dialog).to_be_hidden()
    assert {index % 5 for index in showing(page)} == {1}


@not_on_windows
def test_controls_and_gallery_agree_after_back(animals, visit, tmp_path):
    page = visit(animals)
    everything = showing(page)
    page.select_option("[name=label]", label="dog")
    dogs = showing(page)
    (tmp_path / "other.html").write_text("elsewhere")
    visit(tmp_path / "other.html").go_back()
    assert (page.input_value("[name=label]"), showing(page)) == ("1", dogs)
    page.go_back()
    expect(page.locator("[name=label]")).to_have_value("")
    assert dogs == [index for index in showing(page) if index % 5 == 1] != everything


@not_on_windows
def test_a_link_opens_a_hidden_sample_and_a_filter_shows_its_matches(animals, visit):
    page = visit(animals)
    page.locator("figure").last.scroll_into_view_if_needed()
    page.select_option("[name=label]", label="dog")
    first = page.locator("figure:visible").first
    expect(first).to_be_in_viewport(ratio=1)
    controls = page.locator("form").bounding_box()
    assert first.bounding_box()["y"] >= controls["y"] + controls["height"] - 1
    page.click("summary:has-text('class_rare')")
    link = page.locator("#findings").get_by_role("link", name="7", exact=True)
    link.click()
    assert values(page)["label"] == "Ant (5)"
    page.keyboard.press("Escape")
    expect(link).to_be_focused()
    assert page.input_value("[name=label]") == "1"
    page.get_by_role("link", name="1 in the gallery").click()
    expect(page.locator("#sample-7")).to_be_in_viewport()


@not_on_windows
def test_counts_names_and_order(animals, visit):
    page = visit(animals, 375)
    count = len(showing(page))
    assert page.inner_text("h1 + p").startswith("462 samples, 6 classes")
    assert page.inner_text("output") == f"Showing {count} of 462 samples in the pack."
    assert f"leaves out {462 - count} of the 462 samples" in page.inner_text("#left-out")
    assert page.locator("body > h2").all_inner_texts()[:3] == ["Findings", "Classes", "Fields"]
    menu = page.locator("[name=label] option").all_inner_texts()
    assert menu == ["all", LONG + "2", LONG + "10", "Ant", "dog", "Ému", "zebra"]
    assert table(page).keys() == set(NAMES)
    cut = "all => all.some(cell => cell.scrollWidth > cell.clientWidth)"
    assert not page.locator("html, .balance, .balance td").evaluate_all(cut)
    page.select_option("[name=finding]", "blank")
    assert showing(page) == list(range(312, 462))
    assert page.inner_text("output") == "Showing 150 of 150 samples with this finding."
    page.select_option("[name=finding]", "class_rare")
    assert showing(page) == [7]
    page.select_option("[name=finding]", "")
    page.select_option("[name=label]", label="dog")
    assert page.inner_text("output").endswith(" of 93 samples with this class.")


@not_on_windows
def test_what_is_unknown_or_left_out_is_said(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(report_findings, "_MOST_PICTURES", 10)
    monkeypatch.setattr(report_gallery, "_SAMPLES", 8)
    colours = [(i, 0, 255) for i in range(130)]
    images = [np.full((2, 2, 3), colour, np.uint8) for colour in colours] + [noise(2, 2, 3)] * 121
    samples = [{"image": image, "label": i} for i, image in enumerate(images)]
    packer.write(samples, tmp_path / "p", fields=IMAGE)
    page = visit(written(tmp_path / "p", tmp_path))
    assert f"leaves out {251 - len(showing(page))} classes" in page.inner_text("#left-out")
    page.select_option("[name=finding]", "blank")
    assert "of at least 109 samples with this finding. The build counted 130" in page.inner_text(
        "output"
    )
    page.select_option("[name=finding]", "label_conflict")
    inside = showing(page)
    assert f"{len(inside)} of 120 samples" in page.inner_text("output")
    words = page.inner_text("details:has-text('label_conflict')")
    assert "the first 100 of 120" in words
    rest = words.split("left out of the gallery:")[1].split()
    assert sorted(inside + [int(index) for index in rest]) == list(range(131, 251))


@not_on_windows
@pytest.mark.parametrize("source", ["pairs", "triplets"])
def test_every_member_has_its_picture_and_file_in_a_narrow_window(tmp_path, visit, source):
    names = list("abcdefg") if source == "pairs" else ["anchor", "positive", "negative"]
    files = [f"{name}/{'long_' * 12}.png" for name in names]
    for seed, file in enumerate(files):
        save(tmp_path / file, noise(20, 30, 3, seed=seed))
    (tmp_path / "t.csv").write_text(f"{','.join(names)}\n{','.join(files)}\n")
    keys = (
        {"members": {n: n for n in names}} if source == "pairs" else {"table": tmp_path / "t.csv"}
    )
    pack = build({"source": {"type": source, "root": tmp_path} | keys}, tmp_path / "p")
    page = visit(written(pack, tmp_path), 375)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert ("all 7 members" in page.inner_text("figure")) == (source == "pairs")
    page.click("figure")
    assert page.evaluate("document.querySelector('dialog').scrollWidth") == 375
    captions = [caption.split() for caption in page.locator(".member p").all_inner_texts()]
    assert captions == [list(pair) for pair in zip(names, files, strict=True)]
    assert [one.bounding_box()["width"] > 300 for one in page.locator("dialog img").all()] == [
        True
    ] * len(names)


@not_on_windows
@pytest.mark.parametrize(("named", "read", "source"), [
    (False, 4, "all the pixels"), (False, 2, "2 of the 4 masks"), (True, 2, "all the pixels"),
])  # fmt: skip
def test_shares_of_the_pixels(tmp_path, visit, monkeypatch, named, read, source):
    monkeypatch.setattr(report_census, "_MOST_MASKS", read)
    for i in range(4):
        save(tmp_path / f"image/{i}.png", noise(10, 20, 3, seed=i))
        save(tmp_path / f"mask/{i}.png", np.tile(np.uint8([0] * 12 + [2] * 7 + [255]), (10, 1)))
    mask = {"kind": "mask"} | ({"classes": ["sky", "road", NASTY]} if named else {})
    members = {"image": "image", "mask": "mask"}
    resize = {"size": [20, 20], "fit": "pad"}
    pack = build_pairs(tmp_path, tmp_path, members, fields={"mask": mask}, resize=resize)
    assert (pack[0]["mask"][10:] == 255).all()  # padding, which must not count
    page = visit(written(pack, tmp_path))
    names = ["sky", NASTY, "255 (ignored)"] if named else ["value 0", "value 2", "value 255"]
    shares = dict(zip(names, [["60%"], ["35%"], ["5%"]], strict=True))
    assert table(page) == shares | ({"road": ["0%"]} if named else {})
    assert source in page.inner_text("#classes")
    assert "mask values" not in page.inner_text("pre")
    page.click("#sample-3")
    assert f"{names[1]}: 35%" in values(page)["mask"]


@not_on_windows
def test_flow_depth_and_vectors_of_classes(tmp_path, visit):
    flow = np.full((8, 10, 2), (3, 4), np.float32)
    flow[:2] = np.nan
    sample = {"image": noise(8, 10, 3), "flow": flow, "depth": np.full((8, 10, 1), 2.5, np.float32)}
    samples = [sample | {"label": np.float32(vector)} for vector in ([1, 0, 1], [0, 0, 1])]
    fields = {name: {"kind": name} for name in sample}
    packer.write(samples, tmp_path / "p", fields=fields, classes=["a", "b", "c"])
    page = visit(written(tmp_path / "p", tmp_path))
    assert table(page) == {"c": ["2"], "a": ["1"], "b": ["0"]}
    page.click("#sample-0")
    assert page.locator(".member b").all_inner_texts() == ["image", "flow", "depth"]
    assert values(page)["flow"] == "8x10x2 float32, min 3, max 4, unknown 25%, longest 5"
    assert values(page)["label"] == "a, c\n1.0, 0.0, 1.0"


@not_on_windows
@both_ways
def test_the_planes_of_a_volume_fit_a_phone_at_one_scale(scan, visit):
    page = visit(scan, 375)
    assert table(page) == {"value 0": ["90%"], "value 1": ["10%"]}
    page.click("figure")
    assert page.locator(".member p").all_inner_texts() == ["image image/a.mha", "mask mask/a.mha"]
    assert "spacing [3, 2, 1]" in values(page)["image"]
    assert page.locator("dialog img.masks:visible").count() == 3
    for width, apart in [(375, "y"), (320, "y"), (1280, "x")]:
        page.set_viewport_size({"width": width, "height": 800})
        assert too_wide(page) == []
        planes = [one.bounding_box() for one in page.locator("dialog .stack").all()]
        sides = np.array([(plane["width"], plane["height"]) for plane in planes])
        scales = sides / ([(10, 20), (10, 24), (20, 24)] * 2)  # axial, coronal, sagittal
        np.testing.assert_allclose(scales, scales[0, 0], rtol=0.02)
        assert sides.max(axis=0)[0] > 280
        assert planes[0][apart] < planes[1][apart] < planes[2][apart]


@not_on_windows
@both_ways
def test_zoomed_members_scroll_together(scan, visit):
    page = visit(scan, 375, "#sample=0")
    page.check("#zoom")
    for leader, left in [(0, 200), (1, 50), (0, 200)]:
        page.locator(".member > div").nth(leader).evaluate(f"box => box.scrollLeft = {left}")
        expect(page.locator(".member > div").nth(1 - leader)).to_have_js_property(
            "scrollLeft", left
        )


@not_on_windows
@both_ways
def test_arrow_keys_scroll_what_is_wider_than_its_box(poses, visit):
    page = visit(poses, 375, "#sample=0")
    page.check("#zoom")
    title, picture = page.locator("dialog h2 b"), page.locator(".member > div")
    for box in (picture, page.locator(".instances")):
        box.focus()
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("ArrowRight")
        assert title.inner_text() == "0"
        expect(box).not_to_have_js_property("scrollLeft", 0)
    page.uncheck("#zoom")
    picture.focus()
    page.keyboard.press("ArrowRight")
    assert title.inner_text() == "1"
    page.keyboard.press("Tab")  # the focus has stayed in the close-up
    expect(picture).to_be_focused()


@not_on_windows
@both_ways
def test_a_row_for_each_instance(poses, visit):
    page = visit(poses, state="#sample=0")
    assert instances(page) == {
        "#": ["0", "1", "2"],
        "labels": ["cat (1)", f"{NASTY} (2)", "cat (1)"],
        "boxes": ["10, 20, 50, 60", "120, 10, 190, 90", "120, 10, 190, 90"],
        "masks": ["1,600 pixels", "5,600 pixels", "5,600 pixels"],
        "keypoints": ["0 of 2", "1 of 2", "1 of 2"],
        "iscrowd": ["0", "0", "0"],
        "area": ["1600.0", "5600.0", "5600.0"],
        "annotation_id": ["1", "2", "3"],
    }
    page.locator("dialog summary").first.click()
    assert instances(page)["keypoints"][1].endswith(f"\n{NASTY}: 121.5, 12, 2")
    expect(page.locator("dialog img.keypoints")).to_be_visible()
    page.locator("dialog").get_by_label("keypoints").uncheck()
    expect(page.locator("dialog img.keypoints")).to_be_hidden()
    page.get_by_text("Next").click()
    assert "No instances." in page.inner_text("article")


def on_picture(page, element, size):
    """x1, y1, x2, y2 of an element, in the pixels of a picture of that width and height."""
    picture, box = page.locator("dialog .stack").bounding_box(), element.bounding_box()
    corner = np.array([box["x"] - picture["x"], box["y"] - picture["y"]])
    ends = np.array([corner, corner + np.array([box["width"], box["height"]])])
    return (ends * size / (picture["width"], picture["height"])).ravel()


@not_on_windows
@both_ways
def test_the_numbers_lead_from_the_table_to_the_picture_and_back(poses, visit):
    page = visit(poses, 375, "#sample=0")
    numbers, outline = page.locator(".numbering b"), page.locator(".numbering i")
    assert numbers.all_inner_texts() == ["0", "1", "2"]
    for n, box in enumerate(BOXES):
        middle = on_picture(page, numbers.nth(n), (200, 100)).reshape(2, 2).mean(axis=0)
        assert (np.abs(np.reshape(box, (2, 2)) - middle).min(axis=0) < 5).all()  # at a corner
        page.get_by_role("button", name=str(n), exact=True).press("Enter")
        np.testing.assert_allclose(on_picture(page, outline, (200, 100)), box, atol=0.5)
    numbers.nth(1).click(timeout=5000)  # which the number of the same box must not cover
    assert page.get_by_role("button", pressed=True).all_inner_texts() == ["1"]
    numbers.nth(1).click()
    expect(outline).to_be_hidden()
    page.get_by_label("numbers").uncheck()
    assert page.locator(".numbering b:visible").count() == 0


@not_on_windows
def test_no_number_hides_a_small_instance_on_a_phone(tmp_path, visit):
    boxes = [(x, y, x + 6, y + 6) for x in (0, 12, 24, 36) for y in (100, 112, 124)]
    annotations = [{"bbox": [x, y, 6, 6], "category_id": n} for n, (x, y, _, _) in enumerate(boxes)]
    categories = [{"id": n, "name": f"class {n} " * 5} for n in range(len(boxes))]
    coco = one_image(tmp_path, annotations, (200, 350), categories=categories)
    page = visit(written(build_coco(tmp_path, coco), tmp_path), 375, "#sample=0")
    assert page.inner_text(".member p").split() == ["image", "a.png"]
    numbers, middles = page.locator(".numbering b:visible"), np.add(boxes, 3)[:, :2]

    def hidden():
        spots = np.array([on_picture(page, one, (350, 200)) for one in numbers.all()])[:, None]
        return ((spots[..., :2] < middles) & (middles < spots[..., 2:])).all(axis=2).any(axis=0)

    assert 0 < numbers.count() < len(boxes) and not hidden().any()
    page.click("article button[data-instance='4']")
    assert "4" in numbers.all_inner_texts() and not hidden()[4]
    page.click("article button[data-instance='4']")
    page.check("#zoom")
    assert numbers.count() == len(boxes)


@not_on_windows
@pytest.mark.parametrize("kind", ["instance_masks", "keypoints"])
def test_instances_without_boxes_and_with_fields_of_the_users(tmp_path, visit, monkeypatch, kind):
    monkeypatch.setattr(report_instances, "_MOST_ROWS", 2)
    masks, keypoints = np.zeros((3, 100, 200), np.uint8), np.zeros((3, 2, 3), np.float32)
    masks[1, 20:60, 10:50], keypoints[1] = 1, [(10, 60, 2), (50, 20, 1)]
    sample = {"image": noise(100, 200, 3), "shapes": keypoints if kind == "keypoints" else masks}
    sample |= {NASTY: ["a", NASTY, "c"], "vector": np.arange(30).reshape(3, 10)}
    each = {"per_instance": True}
    fields = IMAGE | {"shapes": {"kind": kind}, NASTY: each, "vector": each}
    packer.write([sample], tmp_path / "p", fields=fields)
    page = visit(written(tmp_path / "p", tmp_path), 320, "#sample=0")
    assert "The first 2 of 3 instances" in page.inner_text("article")
    assert instances(page)[NASTY] == ["a", NASTY]
    assert instances(page)["vector"][1] == "10, 11, 12, 13, 14, 15, 16, 17, and 2 more"
    assert page.locator("article button").all_inner_texts() == ["1"]  # 0 is nowhere
    page.click("article button")
    outline = on_picture(page, page.locator(".numbering i"), (200, 100))
    np.testing.assert_allclose(outline, (10, 20, 50, 60), atol=1)
    assert too_wide(page) == []


@not_on_windows
@both_ways
def test_the_first_link_skips_to_the_gallery(copies, visit):
    page = visit(copies, state="#label=1")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the gallery")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("figure:visible").first).to_be_in_viewport()
    page.keyboard.press("Tab")
    expect(page.locator("[name=label]")).to_be_focused()
    expect(page.locator("[name=label]")).to_have_value("1")


@not_on_windows
@both_ways
def test_a_copy_names_and_links_its_partner(copies, visit):
    page = visit(copies)
    assert len(everything := showing(page)) < 60
    assert all(i - 200 in everything for i in everything if 200 <= i < 330)
    page.click("#sample-200")
    assert partners(page) == [f"0 0{NASTY}"]
    page.keyboard.press("Escape")
    page.select_option("[name=finding]", "label_conflict")
    page.click("#sample-220")
    assert partners(page) == [f"20 20{NASTY}, which has cat where this has {NASTY}"]
    page.locator(".copies a").press("Enter")
    assert values(page)["path"] == f"20{NASTY}"
    assert partners(page) == [f"220 220{NASTY}, which has {NASTY} where this has cat"]
    page.keyboard.press("Escape")
    expect(page.locator("#sample-220 button")).to_be_focused()
    expect(page.locator("[name=finding]")).to_have_value("label_conflict")
    assert page.title() == "p"


@not_on_windows
@both_ways
def test_many_copies_beyond_the_manifests_examples(copies, visit):
    assert max(finding(reader.Pack(copies.parent / "p"), "duplicate").samples) == 299
    page = visit(copies)
    inside, group = showing(page), [100, 300, *range(330, 359)]
    page.click("#sample-359")
    assert "The same pixels as 31 other samples" in page.inner_text(".copies")
    *named, rest = partners(page)
    numbers = [int(line.split()[0]) for line in named]
    assert (numbers[0], len(set(numbers) & set(group)), rest) == (100, 20, "and 11 more")
    assert ["not in the gallery" in line for line in named] == [n not in inside for n in numbers]
    links = [int(line.split()[0]) for line in page.locator(".copies a").all_inner_texts()]
    assert links == [i for i in group if i in inside]


def test_a_full_page_keeps_the_first_copy_of_each_duplicate(copies, tmp_path, monkeypatch):
    monkeypatch.setattr(report_gallery, "_MOST_BYTES", 15_000)
    shown = report(store_of(copies.parent / "p"), tmp_path / "r.html")["samples"]
    later = [i for i in shown if i >= 200]
    assert 0 < len(later) < 12
    assert {i - 200 if i < 330 else 100 for i in later} <= set(shown)


@not_on_windows
def test_nothing_is_wider_than_a_phone(animals, poses, copies, scan, visit):
    for file, sample in [(animals, 7), (poses, 0), (copies, 220), (scan, 0)]:
        page = visit(file, 375, f"#sample={sample}")
        page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        for width in (375, 320):
            page.set_viewport_size({"width": width, "height": 600})
            assert too_wide(page) == []
            tops = {one.bounding_box()["y"] for one in page.locator("nav button").all()}
            assert len(tops) == 1


@not_on_windows
def test_frames_of_videos(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(report_gallery, "_SAMPLES", 9)
    frames = [("long.mp4", n) for n in range(200)] + [
        (f"{k}.mp4", n) for k in "abc" for n in (0, 1)
    ]
    samples = [
        {"image": noise(3, 3, seed=i), "path": name, "series": name, "slice": n, "time": n / 25}
        | {"caption": NASTY, "label": int(i >= 200 and i != 201)}
        for i, (name, n) in enumerate(frames)
    ]
    packer.write(samples, tmp_path / "p", fields=IMAGE, classes=["sit", "run"])
    page = visit(written(tmp_path / "p", tmp_path))
    assert page.inner_text("h1 + p").startswith("206 samples, 4 videos, ")
    assert table(page) == {"sit": ["201", "2"], "run": ["5", "3"]}
    names = [frames[index][0] for index in showing(page)]
    assert names == ["long.mp4", "a.mp4", "b.mp4", "c.mp4"] * 2 + ["long.mp4"]
    assert page.inner_text("#sample-203").split("\n") == ["203 b.mp4 #1, 0.04 s", "run", NASTY]
    said = " ".join(" ".join(display.overview(overview(store_of(tmp_path / "p")))).split())
    assert "206 samples from 4 videos" in said and "0 sit 201 2 1 run 5 3" in said


def test_report_size_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(report_gallery, "_MOST_BYTES", 50_000)
    sizes = []
    for count in (4_100, 9_000):
        samples = [{"image": noise(2, 2, seed=i), "label": i // 2} for i in range(count)]
        packer.write(samples, tmp_path / "p", fields=IMAGE, overwrite=True)
        result = report(store_of(tmp_path / "p"), tmp_path / "r.html")
        assert len(result["samples"]) < 50
        sizes.append(result["bytes"])
    assert sizes[1] < 1.2 * sizes[0]
    assert "2,500 are left out" in (tmp_path / "r.html").read_text("utf-8")


def test_a_pack_without_pictures(tmp_path):
    packer.write([{"label": 1}, {"label": 1}], tmp_path / "p")
    page = written(tmp_path / "p", tmp_path).read_text("utf-8")
    assert "2 samples, 1 class," in page
    assert "no pictures to show" in page
