"""`mmfloat survey` on a huge GeoTIFF: its memory, and its speed beside that of tiled `detect` on the same pixels."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

from benchmarks.harness import MMFLOAT, print_table, watched

BLOCK = 512


def write_map(path: Path, photo: np.ndarray, side: int, compression: str) -> None:
    """Filled with copies of the photo, at 1 cm a pixel."""
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "bigtiff": "yes", "num_threads": "all_cpus"}
    packing = {"photometric": "ycbcr", "jpeg_quality": 90} if compression == "jpeg" else {"predictor": 2, "zlevel": 1}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, dtype="uint8", compress=compression, **place, **layout, **packing
    ) as file:
        for top in range(0, side, BLOCK):
            rows = photo.take(range(top, min(top + BLOCK, side)), 0, mode="wrap").take(range(side), 1, mode="wrap")
            file.write(rows.transpose(2, 0, 1), window=((top, top + len(rows)), (0, side)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photo", type=Path, required=True, help="a large drone photo")
    parser.add_argument("--gigapixels", type=float, default=1)
    parser.add_argument("--compressions", nargs="+", choices=("jpeg", "deflate"), default=["jpeg", "deflate"])
    args = parser.parse_args()
    photo, side = np.array(Image.open(args.photo).convert("RGB")), round((args.gigapixels * 1e9) ** 0.5)
    with tempfile.TemporaryDirectory() as name:
        (photos := Path(name, "photos")).mkdir()
        Image.fromarray(photo).save(first := photos / "0.jpg", quality=90)
        for number in range(1, count := max(round(side**2 / photo[..., 0].size), 1)):
            os.link(first, photos / f"{number}.jpg")
        seconds, memory, _ = watched(*MMFLOAT, "detect", photos, "--tile", "--out", Path(name, "found"))
        usual = count * photo[..., 0].size / seconds
        rows = [[f"detect, {count} JPEG photos", f"{seconds:.1f}", f"{usual / 1e6:.1f}", "", f"{memory:.2f}"]]
        for compression in args.compressions:
            write_map(path := Path(name, "map.tif"), photo, side, compression)
            for command in ("detect", "survey"):
                out = Path(name, f"{command}_{compression}")
                seconds, memory, _ = watched(*MMFLOAT, command, path, "--tile", "--out", out)
                pace = side**2 / seconds
                figures = f"{seconds:.1f}", f"{pace / 1e6:.1f}", f"{pace / usual:.0%}", f"{memory:.2f}"
                rows.append([f"{command}, {compression} GeoTIFF", *figures])
    print_table(["Command", "Seconds", "Megapixels a second", "Of that on photos", "Peak GB"], rows)


if __name__ == "__main__":
    main()
