"""Scoring boxes against the truth."""

from mmwsod.evaluation.metrics import BoxesWriter, ContinuousVOCMetric, CorLocMetric, TagAccuracy

__all__ = ["BoxesWriter", "ContinuousVOCMetric", "CorLocMetric", "TagAccuracy"]
