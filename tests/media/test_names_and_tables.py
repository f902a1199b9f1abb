import pytest

from mmfloat.datasets.formats.table_columns import box_columns
from mmfloat.media.names import NameIndex
from mmfloat.media.table_reading import find_header


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("last", ["note", "size, cm", "a;b", "a|b", '"a,b;c"'])
def test_a_mark_in_a_columns_name_is_not_taken_for_the_delimiter(delimiter, last):
    header = find_header("Survey, May\n" + delimiter.join(["file", "class", "x1", "y1", "x2", "y2", last]), box_columns)
    assert (header.line, header.delimiter, header.columns["ymax"]) == (2, delimiter, 5)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("b", ["day1/B.jpg"]),
        ("DAY1\\b.JPG", ["day1/B.jpg"]),
        ("flight/day2/a.jpg", ["day2/a.jpg"]),
        ("C:\\moved\\day2\\a.jpg", ["day2/a.jpg"]),
        ("a.jpg", ["day1/a.jpg", "day2/a.jpg"]),
        ("day2/b.jpg", []),
        ("b.png", []),
    ],
)
def test_which_images_a_name_can_mean(name, meant):
    index = NameIndex([f"/flight/{path}" for path in ("day1/a.jpg", "day1/B.jpg", "day2/a.jpg")], "/flight")
    assert index.matching(name) == [f"/flight/{path}" for path in meant]
