"""Cells that only some rows of a pair have."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freqjax.data.correspondence.lists import read_csv

HEADER = "source_image,target_image,class,flip,source_box,Subset,XA,YA,XB,YB"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    for name in "abc":
        (root / name).touch()

    def read(rows, points=None, **options):
        lines = [f"{row},{x},1,{x},1" for row, x in zip(rows, points or range(99), strict=False)]
        (root / "p.csv").write_text("\n".join([HEADER, *lines]))
        return read_csv(root, root / "p.csv", **options).pairs

    return read


@settings(max_examples=50)
@given(st.lists(st.sets(st.integers(0, 3), min_size=1), min_size=6, max_size=6), st.booleans())
def test_a_cell_on_any_row_holds_for_the_pair(read, places, labelled):
    cells = ("a", "b", "cat", "1", "1;2;3;4", "Test")
    places = [own | {0} for own in places[:2]] + places[2:]
    rows = [
        ",".join(c * (n in own) for c, own in zip(cells, places, strict=True)) for n in range(4)
    ]
    pair, other = read([*rows, "a,c,,,,"], labelled=labelled)
    assert (pair.category, pair.mirrored, pair.split) == ("cat", True, "Test")
    assert (pair.box.tolist(), pair.points[:, 2].tolist()) == ([1, 2, 3, 4], [0, 1, 2, 3])
    assert (other.category, other.mirrored, other.box, other.split) == ("", False, None, "")


def test_distinct_pairs_of_two_images_stay_apart(read):
    cat, dog = read(["a,b,cat,,1;1;5;5,", ",,,,,", ",,dog,,,", ",,,,,"])
    assert (cat.category, dog.category, dog.box) == ("cat", "dog", None)
    assert dog.points[:, 0].tolist() == [2, 3]
    copies = read(["a,b,,,,"] * 2 + ["a,b,,1,,"] * 2, [5, 6, 5, 6])
    assert [(pair.mirrored, len(pair.points)) for pair in copies] == [(False, 2), (True, 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,b,cat,,, a,b,cta,,, a,b,Cat,,,", "line 3 has the class 'cta', but line 2 has 'cat'"),
        ("a,b,,1,, a,b,,yes,, a,b,,0,,", "line 4 has the flip '0'"),
        ("a,b,,,1;1;5;5, a,b,,,1;1;5;6,", "line 3 has the source_box"),
        ("a,b,,,,train a,b,,,,val", "line 3 has the split 'val'"),
        ("a,b,,,, a,b,cat,,, a,b,dog,,,", "line 2 has no class"),
        ("a,b,,,, c,,,,,", "line 3 has no target_image"),
        (",,,,,", "line 2 has no source_image"),
    ],
)
def test_a_contradiction_is_refused_by_line(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(rows.split())
