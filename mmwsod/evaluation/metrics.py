"""Registered metrics, for a config's evaluators."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from mmdet.evaluation import VOCMetric
from mmdet.registry import METRICS
from mmengine import print_log
from mmengine.evaluator import BaseMetric

from mmwsod.evaluation.scores import align, corloc, voc_ap
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.labels import BoxSet, ImageBoxes

__all__ = ["BoxesWriter", "ContinuousVOCMetric", "CorLocMetric", "TagAccuracy"]


def predicted_boxes(sample: Mapping[str, Any]) -> ImageBoxes:
    """From a data sample's ``to_dict()``, which is also what metrics are given."""
    found = sample["pred_instances"]
    columns = [found[key].cpu().numpy() for key in ("bboxes", "labels", "scores")]
    name = sample.get("file_name") or Path(sample["img_path"]).name
    return ImageBoxes.from_rows(name, np.column_stack([*columns, np.zeros(len(columns[0]))]), sample["ori_shape"])


class _BoxSetMetric(BaseMetric):
    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        # Exactly one entry per image, so that mmengine can drop the images that pad the last batch.
        self.results.extend(map(predicted_boxes, data_samples))

    def _box_set(self, results: list[ImageBoxes]) -> BoxSet:
        return BoxSet(list(self.dataset_meta["classes"]), results)


@METRICS.register_module()
class BoxesWriter(_BoxSetMetric):
    """Saves the predictions to ``path`` as a boxes file."""

    default_prefix = "boxes"

    def __init__(self, path: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.path = Path(path)

    def compute_metrics(self, results: list[ImageBoxes]) -> dict[str, float]:
        write_boxes(self.path, self._box_set(results))
        return {}


@METRICS.register_module()
class CorLocMetric(_BoxSetMetric):
    """CorLoc, for the training images. It reads the truth itself, so the data loader needs no boxes.

    Args:
        truth: A VOC, COCO or YOLO data set.
        iou: The overlap that is a hit.
        strict: Require more than ``iou``.
        count_difficult: Also count images in which every object of the class is difficult.
    """

    default_prefix = "corloc"

    def __init__(
        self, truth: str, iou: float = 0.5, strict: bool = False, count_difficult: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.truth = truth
        self.protocol: dict[str, Any] = dict(iou=iou, strict=strict, count_difficult=count_difficult)

    def compute_metrics(self, results: list[ImageBoxes]) -> dict[str, float]:
        per_class = corloc(*align(self._box_set(results), read_truth(self.truth)[0], self.truth), **self.protocol)
        return {"CorLoc": fmean(per_class.values())}


@METRICS.register_module()
class ContinuousVOCMetric(VOCMetric):
    """mmdet's ``VOCMetric`` for continuous boxes. The stock one takes x2 and y2 for the last pixel inside.

    It is also several times as fast, unless it is asked for ``scale_ranges`` or for recall.
    """

    def _is_plain(self) -> bool:
        return self.metric == "mAP" and self.scale_ranges is None

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if self._is_plain():
                self.results.append(
                    (predicted_boxes(dict(file_name="-", ori_shape=None) | sample), _true_boxes(sample))
                )
            else:
                boxes = sample["pred_instances"]["bboxes"].clone()
                boxes[:, 2:] -= 1
                inclusive = sample["pred_instances"] | dict(bboxes=boxes)
                super().process(data_batch, [sample | dict(pred_instances=inclusive)])

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        if not self._is_plain():
            return super().compute_metrics(results)
        classes, means = list(self.dataset_meta["classes"]), {}
        found, truth = (BoxSet(classes, list(images)) for images in zip(*results, strict=True))
        for iou in self.iou_thrs:
            per_class = voc_ap(found, truth, iou, self.eval_mode == "11points")
            listed = ", ".join(f"{name} {ap:.3f}" for name, ap in per_class.items())
            print_log(f"AP at IoU {iou}: {listed}", "current")
            means[f"AP{int(iou * 100):02d}"] = fmean(per_class.values() or [0])
        return {"mAP": fmean(means.values()), **{name: round(value, 3) for name, value in means.items()}}


def _true_boxes(sample: Mapping[str, Any]) -> ImageBoxes:
    """From ``VOCDataset``'s inclusive boxes."""
    parts = sample["gt_instances"], sample["ignored_instances"]
    boxes, labels = (np.concatenate([part[key].cpu().numpy() for part in parts]) for key in ("bboxes", "labels"))
    ignored = np.arange(len(labels)) >= len(parts[0]["labels"])
    return ImageBoxes("", boxes + np.array([0.0, 0, 1, 1]), labels, np.full(len(labels), np.nan), ignored)


@METRICS.register_module()
class TagAccuracy(BaseMetric):
    """A classifier's top-1 accuracy: over the images, and as the mean over the classes."""

    default_prefix = "accuracy"

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [(int(one["gt_tags"]["label"]), int(one["pred_tags"]["label"])) for one in data_samples]

    def compute_metrics(self, results: list[tuple[int, int]]) -> dict[str, float]:
        true, found = np.array(results).T
        per_class = [np.mean(found[true == label] == label) for label in np.unique(true)]
        return dict(top1=float(np.mean(true == found)), balanced=float(np.mean(per_class)))
