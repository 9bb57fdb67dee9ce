"""Files as people save them give the same pack as clean ones."""

import json
import os
import unicodedata

import pytest
from support import (
    build,
    build_folder,
    cli_json,
    coco_recipe,
    finding,
    noise,
    not_on_windows,
    recipe_file,
    save,
    shapes_coco,
)

import reader

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
}
TABLE = "path,label\nété/a b.png,1\nété/c.PNG,20\n"
TABLES = {
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "sep line": "sep=;\n" + TABLE.replace(",", ";"),
    "header case": TABLE.replace("path,label", " Path , LABEL"),
    "other names": TABLE.replace("path,label", "File name,Class"),
    "no header": TABLE.partition("\n")[2],
    "title rows": "Labels, March\n,\n" + TABLE + ",\n",
    "quoted": '"path","label"\n"été/a b.png","1"\n"été/c.PNG","20"\n',
    "decimals": TABLE.replace(",1", ",1.0").replace(",20", ",20.00"),
    "exponents": TABLE.replace(",1", ",1.00E+00").replace(",20", ",2.00E+01"),
    "more columns": ",label,path,note\n0,1,été/a b.png,x\n1,20,été/c.PNG\n",
    "backslashes": TABLE.replace("/", "\\"),
    "decomposed": unicodedata.normalize("NFD", TABLE),
    "letter case": TABLE.replace("PNG", "png"),
}


def as_text(value):
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    return [as_text(item) for item in value] if isinstance(value, list) else str(value)


@pytest.mark.parametrize("form", [*SAVED, "numbers as text", "nan", "other types"])
def test_coco_json(tmp_path, form):
    coco = shapes_coco(tmp_path, 8)
    coco["categories"][0]["name"] = 'chien "NaN" é'
    recipe = coco_recipe(tmp_path, coco)
    clean = build(recipe).pack_id
    if form == "other types":
        coco["categories"][0]["name"] = unicodedata.normalize("NFD", ' chien "NaN" é ')
        for a in coco["annotations"]:
            a |= {
                "iscrowd": (bool, float)[a["id"] % 2](a["iscrowd"]),
                "id": float(a["id"]),
                "image_id": float(a["image_id"]),
            }
    coco = {
        "numbers as text": as_text(coco),
        "nan": coco | {"info": [float("nan"), -float("inf")]},
    }.get(form, coco)
    text = json.dumps(coco, indent=1, ensure_ascii=False)
    (tmp_path / "coco.json").write_bytes(SAVED.get(form, str.encode)(text))
    assert build(recipe).pack_id == clean


@pytest.fixture
def data(tmp_path):
    save(tmp_path / "data/été/a b.png", noise(4, 4))
    save(tmp_path / "data/été/c.PNG", noise(4, 4, seed=1))
    return tmp_path / "data"


@pytest.mark.parametrize("form", [*SAVED, *TABLES])
def test_tables(data, tmp_path, form):
    ids = set()
    for content in (TABLE.encode(), SAVED.get(form, str.encode)(TABLES.get(form, TABLE))):
        (tmp_path / "t.csv").write_bytes(content)
        pack = build_folder(data, tmp_path, {"labels": tmp_path / "t.csv"})
        ids.add(pack.pack_id)
    assert (len(ids), pack.column("label").tolist()) == (1, [1, 20])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.encode("cp1252"), r"t\.csv:2: this is not UTF-8"),
        (TABLE.replace("20", "NaN").encode(), r"t\.csv:3: the row has no label"),
        (TABLE.replace("20", "2,5").encode(), r"t\.csv:3: 3 cells under 2 headings"),
        (b"name,kind,size\n", "needs a header with the columns path,label"),
    ],
)
def test_tables_that_need_a_hand(data, tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(reader.PackError, match=message):
        build_folder(data, tmp_path, {"labels": tmp_path / "t.csv"})


@pytest.mark.parametrize("form", [*SAVED, "as typed"])
def test_recipes(data, tmp_path, form):
    text = "source:\n  type: folder\n  root: data/été\nresize: [3, 2]\n"
    (tmp_path / "r.yaml").write_text(text, "utf-8")
    clean = build(tmp_path / "r.yaml").pack_id
    typed = text.replace("data/été", ".\\data\\été\\").replace("[3, 2]", '["3", 2.0]')
    (tmp_path / "r.yaml").write_bytes(SAVED[form](text) if form in SAVED else typed.encode())
    assert build(tmp_path / "r.yaml").pack_id == clean


@not_on_windows
def test_links_loops_and_odd_names(data, tmp_path):
    (data / "linked").symlink_to(save(tmp_path / "elsewhere/d.png", noise(4, 4, seed=2)).parent)
    (data / "été/up").symlink_to(tmp_path)
    (data / "été/self").symlink_to("self")
    os.mkfifo(data / "été/pipe")
    save(data / "été" / os.fsdecode(b"caf\xe9.png"), noise(4, 4, seed=3))
    pack = build_folder(data, tmp_path)
    assert pack.column("path") == ["linked/d.png", "été/a b.png", "été/c.PNG", "été/caf\\udce9.png"]
    assert finding(pack, "file_ignored").examples == ["été/pipe", "été/self"]
    (data / "été/gone.png").symlink_to("nowhere")
    with pytest.raises(reader.PackError, match=r"gone\.png: it is a broken link"):
        build_folder(data, tmp_path)


@not_on_windows
def test_an_ascii_locale(data, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE, "utf-8")
    recipe = recipe_file(tmp_path, {"source": {"type": "folder", "root": data, "labels": "t.csv"}})
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert cli_json("build", recipe, env=plain)["pack_id"] == build(recipe).pack_id
