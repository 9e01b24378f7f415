import gc
import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from freqjax.data.formats.classes import read_classes
from freqjax.data.images import load_image
from freqjax.data.semantic.layout import find_layout
from freqjax.data.semantic.split import VOID, SemanticSplit
from freqjax.runs import prepare_task
from tests.folders import tiny_config, write_example, write_folder


@pytest.fixture
def root(tmp_path):
    return write_folder(tmp_path / "my data")


def open_split(root, **options):
    options.setdefault("cache_dir", str(root.parent / "cache"))
    return SemanticSplit(root, find_layout(root).find("val"), **options)


def copies(root):
    return list((root.parent / "cache").glob("freqjax/*/*/image_mask_pairs"))


def test_examples_come_back_as_saved_and_in_order(root):
    image, labels = write_example(root, "val", "zz/é 1.5", seed=5)
    for litter in (".DS_Store", "._val0.png", "Thumbs.db"):
        (root / "images/val" / litter).write_bytes(b"litter")
    data = open_split(root)
    assert (len(data), data.listed_classes) == (4, ("red", "green", "blue"))
    assert data[3].name.endswith("é 1.5.png")
    np.testing.assert_array_equal(data[3].image, image)
    np.testing.assert_array_equal(data[3].labels, np.where(labels == 255, VOID, labels.astype(int)))
    everything = np.concatenate([data[n].labels.ravel() for n in range(4)])
    assert data.class_pixels() == {k: (everything == k).sum() for k in range(3)}


def test_the_other_layout(root):
    (root / "val").mkdir()
    (root / "images/val").rename(root / "val/images")
    (root / "masks/val").rename(root / "val/labels")
    assert len(open_split(root)) == 3


@pytest.mark.parametrize("mode", ["P", "I;16", "RGB", "LA"])
def test_masks_are_read_as_indices(root, mode):
    expected, path = open_split(root)[0].labels, root / "masks/val/val0.png"
    mask = Image.open(path).convert(mode)
    if mode == "P":
        mask.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    mask.save(path)
    np.testing.assert_array_equal(open_split(root)[0].labels, expected)


def test_an_image_is_turned_upright_to_meet_its_mask(root):
    expected, path = open_split(root)[0].image, root / "images/val/val0.png"
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    np.testing.assert_array_equal(open_split(root)[0].image, expected)


def test_reduce_zero_label(root):
    plain, reduced = open_split(root)[0].labels, open_split(root, reduce_zero_label=True)[0].labels
    np.testing.assert_array_equal(reduced, np.maximum(plain - 1, VOID))


def test_class_names_as_an_editor_saves_them(root):
    (root / "classes.txt").write_bytes("\ufeffred \r\n\r\ngrün\r\nblue sky".encode())
    assert read_classes(root)["class_names"] == ("red", "grün", "blue sky")
    (root / "classes.txt").write_text("\n")
    with pytest.raises(ValueError, match=r"classes\.txt is empty"):
        read_classes(root)


def test_the_copy_is_reused_until_a_file_changes_and_kept_while_in_use(root):
    first = open_split(root)
    (copy,) = copies(root)
    open_split(root, ignore_label=7)
    assert copies(root) == [copy]

    path = root / "masks/val/val0.png"
    before = path.stat()
    Image.new("L", (32, 24), 2).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (open_split(root)[0].labels == 2).all()
    assert (first[0].labels != 2).any()

    del first
    gc.collect()
    write_example(root, "val", "new")
    assert len(open_split(root)) == 4
    assert len(copies(root)) == 1


def truncate(path, to):
    Image.open(path).save(to)
    path.unlink()
    to.write_bytes(to.read_bytes()[:-60])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda image, mask: mask.unlink(), r"images/val/val1\.png has no mask"),
        (lambda image, mask: image.unlink(), r"masks/val/val1\.png has no image"),
        (lambda image, mask: Image.new("L", (9, 8)).save(mask), r"val1\.png is 9x8 but .* 33x29"),
        (lambda image, mask: Image.new("L", (33, 29), 3).save(mask), r"3 in 1 masks.*val1\.png"),
        (lambda image, mask: Image.new("RGB", (33, 29), "red").save(mask), r"val1\.png holds col"),
        (lambda image, mask: Image.new("L", (20000, 1)).save(image), r"val1\.png is 20000x1, over"),
        (lambda image, mask: image.write_bytes(b""), r"val1\.png is not an image"),
        (lambda image, mask: truncate(image, image.with_suffix(".jpg")), r"val1\.jpg is damaged"),
        (lambda image, mask: mask.write_bytes(mask.read_bytes()[:50]), r"val1\.png is damaged"),
        (lambda image, mask: Image.open(mask).save(mask, "JPEG"), r"val1\.png is in a lossy"),
        (lambda image, mask: shutil.copy(image, image.with_suffix(".JPG")), "share a name"),
        (lambda image, mask: shutil.rmtree(mask.parent), "images/val has no masks"),
    ],
)
def test_problems_are_refused_by_file_name(root, damage, message):
    damage(root / "images/val/val1.png", root / "masks/val/val1.png")
    with pytest.raises(ValueError, match=message):
        prepare_task(tiny_config({"data.path": root}))


def test_camvid(real_data, tmp_path):
    (problem,) = open_split(real_data / "camvid", cache_dir=str(tmp_path)).problems(11)
    assert re.search(r"data\.ignore_label.*11 in 101 masks", problem)
    data = open_split(real_data / "camvid", cache_dir=str(tmp_path), ignore_label=11)
    assert not data.problems(11)
    assert (len(data), len(data.listed_classes), data[0].image.shape) == (101, 11, (360, 480, 3))


def test_unusual_images_equal_their_plain_form(real_data):
    def read(pattern):
        (path,) = (real_data / "formats/images").glob(pattern)
        return load_image(path).astype(int)

    assert abs(read("grey16.png") - read("grey.jpg")).max() <= 1
    for orientation in (3, 5, 6, 8):
        assert abs(read(f"exif{orientation}_*") - read("exif1_*")).mean() < 5
    cmyk = Image.open(real_data / "formats/images/cmyk.jpg").convert("RGB")
    assert abs(read("cmyk.jpg") - np.asarray(cmyk)).max() <= 2
