import csv
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import av
import numpy as np
import pytest
from PIL import Image

from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.inference import outputs
from mmfloat.inference.conversion import sample_canvas
from mmfloat.inference.model_file import read_model, save_model
from mmfloat.inference.model_info import INT8_GRAPH, SHIPPED_MODEL, read_graph, read_info
from mmfloat.media.video import read_video
from tests.helpers import ROOT, read_rows

LOW = ("--score-threshold", 0.05)


def photo(path, seed=1, size=(320, 192)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(sample_canvas(size, seed)).save(path)
    return path


def video(path, frames=12, rotation=0):
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate=2)
        stream.width, stream.height = 160, 96
        stream.set_display_rotation(rotation)
        for seed in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(sample_canvas((160, 96), seed), format="rgb24")))
        container.mux(stream.encode())
    return path


def test_the_table_holds_what_the_detector_finds_at_the_models_own_threshold(cli):
    for seed in range(4):
        photo(f"photos/{seed}.png", seed, (1024, 576))
    summary = cli("detect", "photos", "--out", "out", "--json").json
    rows, expected = read_rows("out/detections.csv"), Detector()("photos/1.png")
    assert list(rows[0]) == ["image", "class", "score", "x1", "y1", "x2", "y2"]
    boxes = [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows if row["image"] == "1.png"]
    np.testing.assert_allclose(boxes, expected.boxes, atol=0.1)
    assert summary["counts"] == {"plastic": len(rows)} and summary["images"] == 4
    assert (
        summary["score_threshold"]
        == read_info(SHIPPED_MODEL).score_threshold
        <= min(float(row["score"]) for row in rows)
    )


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["d/a"], ["sub/x.jpg", "x.jpg"]),
        (["d/a", "d/b"], ["a/sub/x.jpg", "a/x.jpg", "b/x.JPG"]),
        (["d/a/x.jpg", "d/b/x.JPG"], ["a/x.jpg", "b/x.JPG"]),
        (["d/**/x.jpg"], ["a/sub/x.jpg", "a/x.jpg"]),
        (["d/a", "d/a/x.jpg", "d/a/sub"], ["sub/x.jpg", "x.jpg"]),
    ],
)
def test_namesakes_stay_apart_and_no_file_counts_twice(cli, sources, names):
    for name in ("d/a/x.jpg", "d/a/sub/x.jpg", "d/b/x.JPG", "d/a/.hidden.jpg"):
        photo(name)
    cli("detect", *sources, "--out", "out", "--pictures")
    assert [row["image"] for row in read_rows("out/images.csv")] == names
    assert all(Path("out/pictures", f"{name}.jpg").exists() for name in names)


def test_unreadable_files_are_named_and_the_rest_finished(cli):
    for name in "abcd":
        photo(f"d/{name}.jpg")
    os.truncate("d/b.jpg", os.path.getsize("d/b.jpg") // 2)
    for name in ("c.jpg", "e.mp4", "f.heic", "a.dng"):
        Path("d", name).write_text("text")
    result = cli("detect", "d", "--out", "out", "--json", "--pictures", "--labels", "coco", *LOW, status=1)
    assert list(result.json["skipped"]) == ["b.jpg", "c.jpg", "e.mp4", "f.heic"] and "b.jpg" in result.err
    assert {row["image"] for row in read_rows("out/detections.csv")} == {"a.jpg", "d.jpg"}
    assert len(read_data("out/labels").images) == 2


def test_nothing_is_overwritten_and_results_are_never_taken_for_photos(cli):
    before = Path(photo("d/a.jpg")).read_bytes()
    options = ("detect", "d", "--out", "d", "--pictures", "--json")
    cli(*options, "--labels", "voc")
    assert "--overwrite" in cli(*options, status=1).err
    assert "corrected labels" in cli(*options, "--overwrite", "--labels", "voc", status=1).err
    assert cli(*options, "--overwrite").json["images"] == 1
    assert cli("detect", "d/**/*.jpg", "--json").json["images"] == 1
    assert "some of the sources" in cli("detect", "d/pictures", "--out", "d", "--overwrite", status=1).err
    photo("own/pictures/a.jpg")
    assert "did not write it" in cli("detect", "own", "--out", "own", "--pictures", "--overwrite", status=1).err
    assert Path("d/a.jpg").read_bytes() == before


def test_an_interruption_keeps_the_rows_so_far(cli, monkeypatch):
    for name in "abc":
        photo(f"d/{name}.jpg")
    rows_of = outputs.detection_rows

    def interrupted(name, *more):
        if name == "c.jpg":
            assert len(read_rows("out/images.csv")) == 2  # on disk already, as a kill would find them
            raise KeyboardInterrupt
        return rows_of(name, *more)

    monkeypatch.setattr(outputs, "detection_rows", interrupted)
    assert "rows written so far" in cli("detect", "d", "--out", "out", *LOW, status=130).err
    assert {row["image"] for row in read_rows("out/detections.csv")} == {"a.jpg", "b.jpg"}


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "csv"])
def test_label_files_read_back_as_the_detections(cli, format):
    photo("d/one/x.jpg", 1), photo("d/two/x.jpg", 2), video("d/clip.mp4", 2)
    cli("detect", "d", "--out", "out", "--labels", format, *LOW)
    data, rows = read_data("out/labels"), read_rows("out/detections.csv")
    assert len(data.images) == 4
    written = np.concatenate([image.boxes for image in data.images])[:, 0]
    np.testing.assert_allclose(np.sort(written), sorted(float(row["x1"]) for row in rows), atol=0.01)


def test_names_stay_text_in_a_spreadsheet(cli):
    weights, info = read_model(SHIPPED_MODEL)
    save_model(Path("m.safetensors"), weights, replace(info, classes=["@SUM(A1)"], int8=None))
    cli("detect", photo("=1+1.jpg"), "--model", "m.safetensors", "--out", "out", *LOW)
    assert list(csv.reader(Path("out/detections.csv").read_text().splitlines()))[1][:2] == ["'=1+1.jpg", "'@SUM(A1)"]


def test_video_frames_are_numbered_timed_upright_and_annotated(cli):
    cli("detect", video("clip.mp4", rotation=90), "--out", "out", "--every", 5, "--pictures", "--score-threshold", 1)
    rows = [(row["image"], row["seconds"], row["width"]) for row in read_rows("out/images.csv")]
    assert rows == [("clip.mp4#0", "0.0", "96"), ("clip.mp4#5", "2.5", "96"), ("clip.mp4#10", "5.0", "96")]
    drawn = [frame for frame in read_video("", "out/pictures/clip.mp4.mp4", 1) if not frame.error]
    assert [frame.seconds for frame in drawn] == [0, 2.5, 5]
    assert abs(drawn[0].pixels - np.rot90(sample_canvas((160, 96))).astype(int)).mean() < 12


def test_a_cut_off_video_keeps_its_frames_and_is_named(cli):
    os.truncate(video("clip.mp4", 30), os.path.getsize("clip.mp4") // 2)
    summary = cli("detect", "clip.mp4", "--out", "out", "--json", status=1).json
    assert 0 < summary["images"] < 30 and "after frame" in summary["skipped"]["clip.mp4"]


def test_odd_tags_and_sound_that_runs_on_are_no_damage():
    with av.open("clip.mkv", "w") as container:
        container.metadata["title"] = "Cafe"
        picture, sound = container.add_stream("libx264", rate=5), container.add_stream("pcm_s16le", 8000, layout="mono")
        picture.width, picture.height = 64, 64
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        container.mux(picture.encode(av.VideoFrame(64, 64)) + picture.encode() + sound.encode(silence))
    Path("clip.mkv").write_bytes(Path("clip.mkv").read_bytes().replace(b"Cafe", b"Caf\xe9"))
    assert [frame.error for frame in read_video("clip.mkv", "clip.mkv", 1)] == [None]


def test_a_playlist_in_disguise_opens_no_other_file():
    video("other.mp4")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    assert [bool(frame.error) for frame in read_video("list.mp4", "list.mp4", 1)] == [True]


def test_the_command_says_how_it_tiled(cli):
    photo("large.jpg", size=(2600, 600))
    assert "1 of 2600x600: at scale 1, in 3 tiles, as asked" in cli("detect", "large.jpg", "--tile").out
    assert "at scale 0.5, in 2 tiles" in cli("detect", "large.jpg", "--tile-scale", 0.5).out
    assert cli("detect", photo("small.jpg"), "--tile-scale", 4, "--json").json["tiled"] == 1
    assert "at scale 0.39, whole" in cli("detect", "large.jpg", "--no-tile").out


@pytest.mark.parametrize(
    ("format", "file"), [("onnx", "last.onnx"), pytest.param("openvino", "last.xml", marks=pytest.mark.slow)]
)
def test_an_export_is_self_contained_and_scores_as_its_model(cli, trained, scenes, format, file):
    shutil.copy(trained / "last.safetensors", ".")
    expected = cli("eval", "--data", scenes, "--model", "last.safetensors", "--json").json
    cli("export", "last.safetensors", "--format", format)
    assert "--overwrite" in cli("export", "last.safetensors", "--format", format, status=1).err
    Path("last.safetensors").unlink()
    metrics = cli("eval", "--data", scenes, "--model", file, "--json").json
    assert list(metrics["per_class"]) == list(expected["per_class"])
    assert metrics["mAP"] == pytest.approx(expected["mAP"], abs=0.003)
    os.truncate(file, os.path.getsize(file) // 2)
    assert "damaged" in cli("detect", scenes, "--model", file, status=1).err


def test_int8_is_calibrated_on_the_users_photos(cli):
    photo("d/a.png", 1, (1024, 256)), photo("d/b.png", 2, (1024, 256))
    assert "--images" in cli("export", "--format", "openvino", "--int8", status=1).err
    cli("export", "--format", "openvino", "--int8", "--images", "d")
    assert Path("mmfloat_n_int8.bin").stat().st_size < 2e6
    assert cli("detect", "d", "--model", "mmfloat_n_int8.xml", "--json").json["backend"] == "openvino in int8"


def test_an_export_that_differs_from_pytorch_is_not_written(cli, monkeypatch):
    from mmfloat.inference import conversion

    def wrong(detector, *options):
        for name, bias in detector.bbox_head.reg_preds.named_parameters():
            bias.data += 0.1 * name.endswith("bias")
        graph = convert(detector, *options)
        detector.load_state_dict(read_model(SHIPPED_MODEL)[0])
        return graph

    convert = conversion.to_onnx
    monkeypatch.setattr(conversion, "to_onnx", wrong)
    assert "does not match" in cli("export", "--format", "onnx", status=1).err
    assert not list(Path().iterdir())


def test_int8_is_used_only_where_it_was_measured_to_cost_nothing(cli, monkeypatch):
    from mmfloat.inference import model_info, quantisation

    stored, scenes = ROOT / "tests/fixtures/format_2", ROOT / "tests/fixtures/format_1/scenes"
    model = Path(shutil.copy(stored / "last.safetensors", "."))
    monkeypatch.setattr(quantisation, "CALIBRATION_IMAGES", 2)
    monkeypatch.setattr(quantisation, "MIN_OBJECTS", 1)
    for most_loss, used in ((-1, False), (1, True)):
        for module in (quantisation, model_info):
            monkeypatch.setattr(module, "MAX_INT8_LOSS", most_loss)
        assert cli("quantise", model, "--data", scenes, "--json").json == read_info(model).int8
        assert ("int8" in Detector(model).describe()) == used
        forced = cli("detect", scenes / "val", "--model", model, "--precision", "int8", status=int(not used))
        assert ("failed its check in int8" in forced.err) != used
    assert read_model(model)[0].keys() == read_model(stored / "last.safetensors")[0].keys()


def test_earlier_results_stay_until_their_replacement_is_complete(cli, monkeypatch):
    photo("d/a.jpg")
    options = ("--out", "out", "--pictures", "--overwrite")
    cli("detect", "d", *options)
    Path("broken.jpg").write_text("text")
    assert cli("detect", "broken.jpg", *options, "--json", status=1).json["out"] == str(Path("out/unfinished"))
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "detection_rows", Mock(side_effect=KeyboardInterrupt))
        cli("detect", photo("b.jpg"), *options, status=130)
    assert [row["image"] for row in read_rows("out/images.csv")] == ["a.jpg"] and Path(
        "out/pictures/a.jpg.jpg"
    ).exists()
    cli("detect", "b.jpg", *options)
    assert sorted(path.name for path in Path("out").rglob("[!.]*.*")) == [
        "b.jpg.jpg",
        "detections.csv",
        "detector.json",
        "images.csv",
        "plan.json",
        "sources.json",
    ]


def test_a_back_end_that_failed_its_int8_check_is_never_used(cli):
    weights, info = read_model(SHIPPED_MODEL)
    record = {"used": False, "mAP_float32": 0.328, "mAP_int8": {"openvino": 0.184, "onnxruntime": 0.328}}
    graph = {INT8_GRAPH: read_graph(SHIPPED_MODEL, INT8_GRAPH)}
    save_model(Path("m.safetensors"), weights, replace(info, int8=record), **graph)
    command = "detect", photo("a.jpg"), "--model", "m.safetensors", "--precision", "int8"
    assert "fell from 0.328 to 0.184" in cli(*command, "--backend", "openvino", status=1).err
    assert cli(*command, "--json").json["backend"] == "onnxruntime in int8"


def test_a_survey_takes_a_box_under_two_classes_for_one_object(cli):
    photo("p/a.jpg")
    Path("d.csv").write_text(
        "image,class,score,x1,y1,x2,y2\na.jpg,bag,.4,5,5,35,25\na.jpg,can,.6,5,5,35,25.1\na.jpg,can,.5,6,5,36,25"
    )
    cli("survey", "p", "--detections", "d.csv", "--out", "out")
    assert [row["class"] for row in read_rows("out/sightings.csv")] == ["can", "can"]
