import json
import subprocess
import sys

import pytest

from tests.helpers import edit_json

REFERENCES = {
    "seadronessee/instances_val.json": ("seadronessee_val.json", [0.39161, 0.70888, 0.37730]),
    "jakarta/val.json": ("jakarta_val_yolo26n_p2.json", [0.30947, 0.70755, 0.22620]),
}
SEA_AP50 = {"swimmer": 0.7466, "boat": 0.9300, "jetski": 0.8631, "life_saving_appliances": 0.3947, "buoy": 0.6100}


@pytest.mark.parametrize("labels", REFERENCES)
@pytest.mark.parametrize("order", ["given", "reversed", "renumbered"])
def test_reference_scores_in_any_order_of_categories(cli, real_data, tmp_path, labels, order):
    name, expected = REFERENCES[labels]
    document = json.loads((real_data / labels).read_text())
    results = json.loads((real_data / "predictions" / name).read_text())
    if order == "reversed":
        document["categories"].reverse()
    if order == "renumbered":
        for entries, key in ((document["categories"], "id"), (document["annotations"] + results, "category_id")):
            for entry in entries:
                entry[key] = 50 - 10 * entry[key]
    (tmp_path / "labels.json").write_text(json.dumps(document))
    (tmp_path / "results.json").write_text(json.dumps(results))
    metrics = cli("eval", "--data", "labels.json", "--predictions", "results.json", "--json").json
    assert [metrics[key] for key in ("mAP", "mAP50", "mAP75")] == pytest.approx(expected, abs=1e-4)
    if "sea" in labels:
        assert {name: each["AP50"] for name, each in metrics["per_class"].items()} == pytest.approx(SEA_AP50, abs=1e-4)


@pytest.fixture
def perfect(own_scenes, tmp_path):
    annotations = json.loads((own_scenes / "val.json").read_text())["annotations"]
    (tmp_path / "found.json").write_text(json.dumps([{**each, "score": 0.9} for each in annotations]))
    return tmp_path / "found.json"


def test_ids_from_zero_are_matched(cli, own_scenes, perfect):
    edit_json(own_scenes / "val.json", lambda doc: [each.update(id=each["id"] - 1) for each in doc["annotations"]])
    assert cli("eval", "--data", own_scenes, "--predictions", perfect, "--json").json["mAP"] == 1


def test_the_table_names_its_protocol_and_plots_are_saved(cli, own_scenes, perfect, tmp_path):
    options = ("eval", "--data", own_scenes, "--predictions", perfect, "--protocol", "paper", "--out", "out")
    text = cli(*options).out
    assert "Protocol paper" in text and "0.995" in text
    assert {path.name for path in (tmp_path / "out").iterdir()} > {
        "pr_curves.png",
        "confusion_matrix.png",
        "metrics.json",
    }
    assert "not empty" in cli(*options, status=1).err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"image_id": 99}, "image_id 99"),
        ({"category_id": 77}, "category_id 77"),
        ({"score": 90}, "from 0 to 1"),
        ({"bbox": [1, 2, 3]}, "four numbers"),
        ({"bbox": [1, 2, float("nan"), 4]}, "finite"),
    ],
)
def test_bad_detections_are_named(cli, own_scenes, perfect, change, words):
    edit_json(perfect, lambda results: results[1].update(change))
    error = cli("eval", "--data", own_scenes, "--predictions", perfect, status=1).err
    assert words in error and "found.json: detection 2" in error


def test_no_detections_score_zero(cli, own_scenes, perfect):
    perfect.write_text("[]")
    metrics = cli("eval", "--data", own_scenes, "--predictions", perfect, "--json").json
    assert (metrics["mAP"], metrics["miss_rate"]) == (0, 1)


def test_scoring_predictions_imports_neither_torch_nor_the_model_zoo(own_scenes, perfect):
    code = "import sys; from mmfloat.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "eval", "--data", own_scenes, "--predictions", perfect]
    assert subprocess.run(command).returncode == 0
