"""What packs and datasets print."""

import packer
import reader

NASTY = '<img src=x onerror="document.title=1">$title</pre>'


def test_summaries(shapes, tmp_path):
    assert all(words in repr(shapes) for words in ("20 samples", "3 classes", "48x64x3"))
    train, _ = reader.split(reader.Dataset(shapes, augment=[reader.RandomFlip()]), [10, 10])
    assert all(words in repr(train) for words in ("10 samples", "RandomFlip(p=0.5", "boxes"))
    packer.write([{NASTY: 1}], tmp_path)
    assert "&lt;img" in reader.Dataset(tmp_path)._repr_html_()
