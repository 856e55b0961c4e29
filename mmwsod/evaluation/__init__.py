"""Scoring boxes against the truth."""

from mmwsod.evaluation.metrics import BoxesWriter, ContinuousVOCMetric, CorLocMetric

__all__ = ["BoxesWriter", "ContinuousVOCMetric", "CorLocMetric"]
