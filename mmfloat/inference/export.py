"""Self-contained ONNX and OpenVINO models."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from mmfloat.errors import UserError
from mmfloat.files import replacing_all
from mmfloat.inference.backends.choice import on_cpu
from mmfloat.inference.backends.openvino import core
from mmfloat.inference.conversion import float_graph, mismatch, sample_canvas
from mmfloat.inference.model_info import METADATA_KEY, read_info
from mmfloat.inference.pipeline import Pipeline
from mmfloat.inference.quantisation import calibration_canvases, quantised
from mmfloat.inference.runtimes import import_runtime
from mmfloat.ops.placement import PAD_VALUE, SIZE_STEP, round_up
from mmfloat.threads import available_threads

COMPARED_IMAGES = 6
_USAGE = (
    "Input 'canvases': (batch, height, width, 3) RGB bytes. Resize an image to a long side of {img_scale} and centre "
    f"it on grey {PAD_VALUE}, with sides that are multiples of {SIZE_STEP}. Outputs: 'boxes' (batch, cells, 4) as "
    "x1, y1, x2, y2 in canvas pixels and 'scores' (batch, cells, classes), before NMS."
)


def export_model(model: Path, out: Path, images: Sequence[str] = (), int8: bool = False) -> list[Path]:
    """Writes `out`, an .onnx file or OpenVINO's .xml with its .bin, if it agrees with PyTorch. Returns the files.

    `images` serve that comparison, and calibrate int8. Without them the comparison is on generated scenes.
    """
    if int8 and not images:
        raise UserError("int8 is calibrated on your own photos. Give some with --images.")
    info = read_info(model)
    try:
        graph, reference = float_graph(model, sparse=False, for_int8=int8, batches=True)
    except NotImplementedError as error:
        raise UserError(f"{model} cannot be exported. {error}") from error
    scene_wh = info.img_scale, round_up(info.img_scale * 9 / 16)
    scenes = [] if images else [sample_canvas(scene_wh, seed) for seed in range(2)]
    canvases = scenes or calibration_canvases(images, Pipeline.for_scoring(reference, info))
    graph = quantised(graph, canvases) if int8 else graph

    # An .onnx file may run on either back end, and in int8 they do not always agree.
    runtimes = ["openvino"] if out.suffix != ".onnx" else ["onnxruntime", "openvino"][: 1 + int8]
    compared, problems = canvases[:: -(-len(canvases) // COMPARED_IMAGES)], {}
    for name in runtimes:
        exported = on_cpu(graph.SerializeToString(), name, "int8" if int8 else "float32", available_threads())
        if problem := mismatch(reference, exported, compared):
            problems[name] = problem
    if runtimes[0] in problems:
        raise UserError(f"Nothing was written, since the export does not match {model}: {problems[runtimes[0]]}.")
    description = replace(info, int8={"used": True, "mismatches": problems} if int8 else None).to_json()
    usage = _USAGE.format(img_scale=info.img_scale)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, out.name)
        if out.suffix == ".onnx":
            onnx.helper.set_model_props(graph, {METADATA_KEY: description, "usage": usage})
            draft.write_bytes(graph.SerializeToString())
        else:
            converted = core().read_model(graph.SerializeToString())
            converted.set_rt_info(description, METADATA_KEY)
            converted.set_rt_info(usage, "usage")
            import_runtime("openvino").save_model(converted, draft, compress_to_fp16=False)
        written = [out.with_name(file.name) for file in sorted(Path(folder).iterdir())]  # .bin before .xml
        with replacing_all(written) as scratches:
            for path, scratch in zip(written, scratches, strict=True):
                scratch.write_bytes(Path(folder, path.name).read_bytes())
    return written
