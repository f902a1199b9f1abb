"""Tables and figures for a paper."""

import json
import re
from pathlib import Path

import pytest
from lxml import etree

from mmfloat import Detector
from mmfloat.media.typesetting import latex_table, markdown_table
from tests.helpers import read_rows


def test_a_run_leaves_per_class_tables_and_vector_plots(trained):
    metrics = json.loads((trained / "metrics.json").read_text())["last"]
    *rows, overall = read_rows(trained / "per_class.csv")
    assert float(overall["AP"]) == metrics["mAP"] and [row["class"] for row in rows] == list(metrics["per_class"])
    for row in (row for row in rows if int(row["objects"])):
        figures = metrics["per_class"][row["class"]]
        assert (float(row["AP50"]), float(row["miss_rate"])) == (figures["AP50"], figures["miss_rate"])
        for name, mark in (("per_class.md", r"\|"), ("per_class.tex", "&")):
            cells = rf"{row['class']} +{mark} +{figures['objects']} +{mark} +{100 * figures['AP']:.1f} "
            assert re.search(rf"{cells}.* {100 * figures['miss_rate']:.1f} ", (trained / name).read_text())
    curves = (trained / "pr_curves.pdf").read_bytes()
    assert curves.startswith(b"%PDF") and b"/Subtype /Image" not in curves and b"/FontFile2" in curves


def test_names_stay_text_in_markdown_and_latex():
    rows = [["a_b & 5% | *c*", "1.50"], [r"[x] \input{f}"]]
    assert r"| a_b \& 5% \| \*c\* | 1.50 " in markdown_table(["class", "AP"], rows)
    latex = latex_table(["class", "AP"], rows)
    assert r"a\_b \& 5\%" in latex and r" {}[x] \textbackslash{}input\{f\}" in latex and "1.50" in latex


def test_compare_draws_each_models_boxes_beside_the_labels(cli, trained, scenes):
    model = trained / "last.safetensors"
    options = ("--models", model, model, "--names", "ours", "again", "--rows", 2, "--backend", "torch")
    cli("compare", "--data", scenes, *options, "--out", "figure.svg")
    detector, text = Detector(model, backend="torch"), Path("figure.svg").read_text()
    counts = [len(detector(scenes / f"val/generated_val_000{number}.jpg")) for number in (0, 4)]
    assert sum(counts) and re.findall(r"<!-- ours: (\d+) -->", text) == list(map(str, counts))
    labelled = sum(map(int, re.findall(r"<!-- Labels: (\d+) -->", text)))
    assert text.count("stroke-width: 0.7") == labelled + 2 * sum(counts)
    assert len(etree.parse("figure.svg", etree.XMLParser(huge_tree=True)).findall(".//{*}image")) == 6
    assert "--overwrite" in cli("compare", scenes / "val", *options, "--out", "figure.svg", status=1).err


@pytest.mark.parametrize("options", [(), ("photo.jpg", "--names", "a", "b"), ("photo.jpg", "--out", "figure.doc")])
def test_compare_refuses_what_it_cannot_draw(cli, options):
    assert cli("compare", *options, "--models", "a.safetensors", status=1).err.count("\n") == 1
