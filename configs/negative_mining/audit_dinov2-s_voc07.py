# Finds tags that are probably wrong or missing. It needs no proposals.
_base_ = "annotate_dinov2-s_voc07.py"

stages = [dict(type="FeatureStage"), dict(type="AuditStage", methods=("probe", "regions"))]
del _base_.train_dataloader.dataset.pipeline[0]
