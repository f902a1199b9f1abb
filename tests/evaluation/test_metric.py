import pytest
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.evaluator import Evaluator
from mmengine.structures import InstanceData
from mmyolo.registry import METRICS


def stock_sample(number, found):
    """As MMYOLO's own test pipeline packs it."""
    box, label = torch.tensor([[10.0, 10, 30, 30]]), torch.tensor([1])
    sample = DetDataSample(metainfo={"img_id": number, "img_path": f"{number}.jpg", "ori_shape": (50, 60)})
    sample.gt_instances = InstanceData(bboxes=HorizontalBoxes(box), labels=label)
    sample.ignored_instances = InstanceData()
    sample.pred_instances = InstanceData(bboxes=box, labels=label, scores=torch.tensor([0.9]))[: int(found)]
    return sample


def test_stock_samples_are_scored_once_each_though_a_sampler_repeats_them():
    evaluator = Evaluator(METRICS.build({"type": "FloatMetric"}))
    evaluator.dataset_meta = {"classes": ("can", "bag")}
    evaluator.process([stock_sample(7, True), stock_sample(3, False), stock_sample(5, False), stock_sample(7, True)])
    figures, metrics = evaluator.evaluate(3), evaluator.metrics[0].evaluation.metrics
    assert next(iter(figures)) == "mAP" and figures["AP/bag"] == metrics["mAP"]
    assert (metrics["images"], metrics["per_class"]["can"]["AP"]) == (3, None)
    assert metrics["per_class"]["bag"]["miss_rate_floor"] == pytest.approx(2 / 3)
