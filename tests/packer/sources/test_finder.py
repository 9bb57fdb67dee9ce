"""Written names lead to the file that they mean, or to an error; never to another file."""

import pytest
from numbered import firsts, pictures
from support import build, build_coco, build_folder, found, one_image

import reader
from packer.sources.paths import finder


def from_table(data, tmp_path, rows, header="path,label", **keys):
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    return build_folder(data, tmp_path, {"labels": tmp_path / "t.csv"}, **keys)


@pytest.mark.parametrize(
    ("files", "root", "written"),
    [
        (["dog/3.png"], "", ["cat/3.png"]),
        (["dog/3.png"], "", ["/content/data/cat/3.png"]),
        (["dog/3.png"], "", ["cat/3"]),
        (["dog/3.png"], "", ["dog/3.png", "cat/3.png"]),
        (["s1/images/3.png"], "", ["s2/images/3.png"]),
        (["val/3.png"], "val", ["train/3.png"]),
        (["3.png", "cat/4.png"], "", ["cat/3.png"]),
        (["3.png"], "", ["dog/3.png", "cat/3.png"]),
        (["dog/3.png", "dog/4.png"], "dog", ["dog/4.png", "cat/3.png"]),
    ],
)
def test_folders_that_contradict_a_base_name(tmp_path, files, root, written):
    data = pictures(tmp_path, *files)
    with pytest.raises(reader.PackError, match=f"{written[-1]}: there is no such file"):
        from_table(data / root, tmp_path, [f"{name},cat" for name in written])


def test_in_every_source(tmp_path):
    data = pictures(tmp_path, "dog/3.png", "dog/4.png")
    with pytest.raises(reader.PackError, match="lies in another folder"):
        build_folder(data, tmp_path, {"files": ["cat/3.png"]})
    (tmp_path / "t.csv").write_text("anchor,positive,negative\ndog/3.png,dog/4.png,cat/3.png")
    with pytest.raises(reader.PackError, match="lies in another folder"):
        build(
            {"source": {"type": "triplets", "root": data, "table": tmp_path / "t.csv"}},
            tmp_path / "p",
        )
    coco = one_image(tmp_path, [{}], (6, 6))
    coco["images"][0]["file_name"] = "cat/3.png"
    with pytest.raises(reader.PackError, match="lies in another folder"):
        build_coco(tmp_path, coco, {"images": str(data)})


@pytest.mark.parametrize(
    ("files", "written"),
    [
        (["cat/3.png", "dog/3.png"], ["/data/cat/3.png", "C:\\mine\\dog\\3.png"]),
        (["cat/3.png", "dog/4.png"], ["3.png", "4.png"]),
        (["3.png", "4.png"], ["../upload/1/3.png", "../upload/2/4.png"]),
        (["images/3.png", "images/4.png"], ["../upload/1/3.png", "../upload/2/4.png"]),
        (["cat/3.png", "dog/3.png"], ["cat/3", "dog/3"]),
        (["a.v2.png", "1.2.840.jpg"], ["a.v2", "1.2.840"]),
    ],
)
def test_names_that_agree(tmp_path, files, written):
    data = pictures(tmp_path, *files)
    pack = from_table(data, tmp_path, [f"{name},{i}" for i, name in enumerate(written)])
    assert (firsts(pack), found(pack)) == (pack.column("label").tolist(), {})


def test_ids_without_their_extension(tmp_path):
    data = pictures(tmp_path, "a.png", "b.JPG")
    (data / "a.txt").write_text("a caption")
    pack = from_table(data, tmp_path, ["b,1", "a,0"], "id,breed")
    assert (pack.column("path"), pack.column("label").tolist()) == (["a.png", "b.JPG"], [0, 1])
    assert from_table(data, tmp_path, ["b,a.png,0"], "id,file,label").column("path") == ["a.png"]
    with pytest.raises(reader.PackError, match=r"did you mean a\.png"):
        from_table(data, tmp_path, ["a.jpg,0"])
    pictures(tmp_path, "a.jpg")
    with pytest.raises(reader.PackError, match="several files have this name"):
        from_table(data, tmp_path, ["a,0"], "id,label")


def test_a_row_that_is_there_twice(tmp_path):
    data = pictures(tmp_path, "a.png")
    assert found(from_table(data, tmp_path, ["a.png,0", "a.png,0"])) == {"file_repeated": 1}
    assert found(build_folder(data, tmp_path, {"files": ["a.png"] * 3})) == {"file_repeated": 2}


def test_one_base_name_takes_linear_work(tmp_path, monkeypatch):
    data = pictures(tmp_path, *(f"s{n}/im1.png" for n in range(200)))
    calls, parts = [], finder._parts
    monkeypatch.setattr(finder, "_parts", lambda path: calls.append(path) or parts(path))
    pack = from_table(data, tmp_path, [f"/elsewhere/s{n}/im1.png,{n}" for n in range(200)])
    assert firsts(pack) == pack.column("label").tolist() == list(range(200))
    assert len(calls) <= 5 * 200
