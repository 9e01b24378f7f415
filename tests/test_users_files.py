"""No command replaces a user's file, and none drops an input in silence."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import freqjax
from freqjax.cli import main
from freqjax.data import walk
from freqjax.reporting.ledger import Ledger
from tests import coco
from tests.test_format_1 import FORMAT_1

IMAGES, LABELS = np.load(FORMAT_1 / "semantic.npz").values()


@pytest.fixture(scope="module")
def predictor():
    return freqjax.load(FORMAT_1 / "semantic")


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in "ab":
        Image.fromarray(IMAGES[0]).save(f"photos/{name}.png")


def summary():
    return json.loads(Path("out/predictions.json").read_text())


@pytest.mark.parametrize("mine", ["masks/a.png", "overlays/a.jpg", "masks/c.png"])
def test_a_corrected_or_added_file_is_kept_and_the_rest_renewed(predictor, mine):
    assert predictor.write("photos", "out") == []
    Path("out", mine).write_bytes(b"by hand")
    for name in "abc":
        Image.fromarray(IMAGES[1]).save(f"photos/{name}.png")
    for _ in range(2):
        (problem,) = predictor.write("photos", "out")
        assert f"{mine} was changed" in problem
        assert Path("out", mine).read_bytes() == b"by hand"
    np.testing.assert_array_equal(Image.open("out/masks/b.png"), LABELS[1])
    assert len(summary()["images"]) == 2


def test_an_edited_summary_is_kept(predictor):
    predictor.write("photos", "out")
    Path("out/predictions.json").write_text(json.dumps(summary() | {"checked": True}))
    with pytest.raises(ValueError, match=r"predictions\.json was changed"):
        predictor.write("photos", "out")
    assert summary()["checked"]


def test_a_folder_without_a_record_stays_usable_and_loses_nothing(predictor):
    predictor.write("photos", "out")
    Path("out/.freqjax-written").unlink()
    before = Path("out/predictions.json").read_bytes()
    Path("out/masks/a.png").write_bytes(b"by hand")
    assert len(predictor.write("photos", "out")) == 1
    assert [entry["mask"] for entry in summary()["images"]] == ["masks/b.png"]
    assert Path("out/masks/a.png").read_bytes() == b"by hand"
    assert Path("out/predictions.1.json").read_bytes() == before


def test_an_interrupted_write_leaves_a_file_that_can_be_replaced(tmp_path, monkeypatch):
    Ledger(tmp_path).write({"a": b"first"})
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Ledger(tmp_path).write({"a": b"second"})
    assert Path("a").read_bytes() == b"first"
    Ledger(tmp_path).write({"a": b"third"})
    assert Path("a").read_bytes() == b"third"


def test_every_input_is_predicted_or_listed(predictor):
    for name, kind in {"c.jfif": "JPEG", "d.jp2": None, "e.ppm": None, "f": "PNG"}.items():
        Image.fromarray(IMAGES[0]).save(f"photos/{name}", kind)
    Image.fromarray(IMAGES[0]).save("photos/g.dng", "TIFF")
    Path("photos/notes.txt").write_text("no image")
    for target, link in ((".", "again"), ("..", "up"), ("nowhere", "gone"), ("knot", "knot")):
        os.symlink(target, f"photos/{link}")
    failed = predictor.write("photos", "out")
    assert [Path(entry["mask"]).stem for entry in summary()["images"]] == list("abcdef")
    assert sorted(text.split()[0] for text in failed) == [
        f"photos/{name}" for name in ("g.dng", "gone", "knot")
    ]
    assert summary()["skipped"] == ["photos/notes.txt"]
    np.testing.assert_array_equal(Image.open("out/masks/e.png"), LABELS[0])


def test_a_training_folder_drops_only_companions(monkeypatch):
    photos = Path("photos")
    (photos / "a.cr2").write_bytes(b"raw")
    (photos / "b.png.bak").write_bytes((photos / "b.png").read_bytes())
    (photos / "real").mkdir()
    (photos / "real/c.jfif").touch()
    os.symlink("real", photos / "alias")
    problems, expected = [], [photos / n for n in ("a.png", "b.png", "real/c.jfif")]
    assert (walk.image_files(photos, problems), problems) == (expected, [])
    (photos / "d.HEIC").touch()
    assert walk.image_files(photos, problems) == expected
    assert re.search(r"d\.HEIC is in the \.HEIC format.*convert", problems.pop())

    def forbidden(_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "iterdir", forbidden)
    assert walk.image_files(photos, problems) == []
    assert "photos cannot be listed (Permission denied" in problems.pop()


def test_a_point_outside_its_target_is_not_transferred():
    rows = "source,target,target_x,target_y\nphotos/a.png,photos/b.png,900,4\n"
    Path("pairs.csv").write_text(rows)
    (problem,) = freqjax.load(FORMAT_1 / "correspondence").write("pairs.csv", "out")
    assert "[900.0, 4.0] lies outside" in problem


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (["inspect", "--config=instance", "--config.augment.short_sides=64"], "inspect.png"),
        (["analyze", "--limit=1"], "analysis/analysis.json"),
    ],
)
def test_reports_replace_only_themselves(command, file, tmp_path, capsys):
    command = [*command, f"--data={coco.write_folder(tmp_path / 'data')}"]
    Ledger(Path(file).parent).write({Path(file).name: b"an earlier report"})
    assert main(command) == 0
    Path(file).write_bytes(b"mine")
    assert main(command) == 1
    assert f"{file} was changed" in capsys.readouterr().err
    assert Path(file).read_bytes() == b"mine"
