# One box per tag with no training: regions of frozen DINOv2-S features, compared between images.
_base_ = ["../_base_/default_runtime.py", "../_base_/datasets/voc07.py"]

stages = [dict(type="ProposalStage"), dict(type="FeatureStage"), dict(type="AnnotateStage")]

# C-MIL's, so that both read the same cached features and proposals.
_cmil = __import__("mmwsod").selector_from("cmil_dinov2-s_voc07")
model = dict(
    type="NegativeMiner",
    data_preprocessor=_cmil["model"]["data_preprocessor"],
    backbone=_cmil["model"]["backbone"],
    stride=14,
    score=dict(type="RegionScore", regions=16, k=5),
)
train_dataloader = dict(batch_size=16, num_workers=0, dataset=_cmil["train_dataloader"]["dataset"])
del _cmil
