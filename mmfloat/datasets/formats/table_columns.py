"""The columns of a box-per-row CSV file, by name."""

from collections.abc import Callable

from mmfloat.datasets.formats.raw import Box
from mmfloat.media.table_reading import Header, named_columns

# Each column's names, likeliest first, in lower case and without separators.
IMAGE_NAMES = "filename imagename imagefile imagepath filepath file image path img photo picture imageid"
_NAMES = {
    "image": IMAGE_NAMES,
    "folder": "folder directory dir",
    "class": "classname labelname categoryname class label category classes labels objectclass object type tag "
    "name classid categoryid",
    "xmin": "xmin x1 left minx xtl bboxx bboxleft",
    "ymin": "ymin y1 top miny ytl bboxy bboxtop",
    "xmax": "xmax x2 right maxx xbr",
    "ymax": "ymax y2 bottom maxy ybr",
    "x_center": "xcenter xcentre cx centerx centrex xc",
    "y_center": "ycenter ycentre cy centery centrey yc",
    "box_width": "bboxwidth boxwidth bboxw w",
    "box_height": "bboxheight boxheight bboxh h",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "width": "width",
    "height": "height",
    "split": "split subset set",
    "ignore": "ignore ignored difficult iscrowd",
    "score": "score confidence",
    "x": "x",
}
# The columns of each way to give a box, and its corners from them.
SHAPES: dict[tuple[str, ...], Callable[..., Box]] = {
    ("xmin", "ymin", "xmax", "ymax"): lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    ("xmin", "ymin", "box_width", "box_height"): lambda x, y, w, h: (x, y, x + w, y + h),
    ("x_center", "y_center", "box_width", "box_height"): lambda x, y, w, h: (
        x - w / 2,
        y - h / 2,
        x + w / 2,
        y + h / 2,
    ),
}


def box_columns(cells: list[str]) -> dict[str, int] | None:
    columns = named_columns(cells, _NAMES)
    has_box = (
        columns.keys() & {"xmin", "xmax", "x_center"}
        or columns.keys() >= {"x", "box_width"}
        or columns.keys() >= {"x", "width"}
    )
    if "image" not in columns or not has_box:
        return None
    # A bare width is the image's if the box is given by its corners, or has a width of its own.
    owner = "image" if "xmax" in columns or "box_width" in columns else "box"
    return {f"{owner}_{side}": columns[side] for side in ("width", "height") if side in columns} | columns


def box_shape(header: Header) -> tuple[str, ...] | None:
    return next((shape for shape in SHAPES if header.columns.keys() >= set(shape)), None)
