"""Whether Ultralytics reads the YOLO labels that mmfloat writes, with and without splits."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset

from benchmarks.harness import print_table
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.formats.writing import write_data
from mmfloat.datasets.labels import UNSPLIT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="with the splits train and val")
    data, rows = read_data(parser.parse_args().data), []
    for splits in (data.splits, {UNSPLIT: data.split("val")}, {"train": data.split("val")}):
        with tempfile.TemporaryDirectory() as folder:
            write_data(replace(data, splits=splits), "yolo", out := Path(folder, "labels_for_yolo"))
            settings = check_det_dataset(str(out / "data.yaml"), autodownload=False)
            for split in ("train", "val"):
                written = data.object_counts(splits.get(split) or next(iter(splits.values())))
                read = sum(len(each["cls"]) for each in YOLODataset(settings[split], data=settings).labels)
                rows.append([", ".join(splits), split, sum(written.values()), read])
    print_table(["Splits written", "Split read", "Boxes written", "Boxes read"], rows)


if __name__ == "__main__":
    main()
