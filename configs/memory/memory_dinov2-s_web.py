# A classifier for noisy web images in data/web/train/<class>/, on cached DINOv2-S features. Set model.num_classes.
_base_ = "../_base_/default_runtime.py"

stages = [
    dict(type="ProposalStage"),
    dict(type="FeatureStage"),
    dict(type="TrainStage"),
    dict(type="MemoryPicturesStage"),
]

# C-MIL's, so that both read the same cached features and proposals.
_cmil = __import__("mmwsod").selector_from("cmil_dinov2-s_voc07")
_propose, _view, _pack = _cmil["train_dataloader"]["dataset"]["pipeline"]
model = dict(
    type="MemoryClassifier",
    data_preprocessor=_cmil["model"]["data_preprocessor"],
    backbone=_cmil["model"]["backbone"],
    num_classes=14,
    in_channels=384,
    stride=14,
    memory=dict(type="SelfOrganizingMemory", side=None, radius=1, lr=0.1),
    bag_size=2,
)
custom_hooks = [dict(type="MemoryHook", warm_up=2, first=0.1, last=0.4, step=0.05)]

train_dataloader = dict(
    batch_size=32,
    num_workers=0,
    sampler=dict(type="BagSampler", bag_size=2),
    dataset=dict(
        type="WebImageDataset", ann_file="data/web/train", pipeline=[dict(_propose, max_boxes=20), _view, _pack]
    ),
)
test_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="WebImageDataset", ann_file="data/web/test", test_mode=True, pipeline=[_view, _pack]),
)
del _cmil, _propose, _view, _pack
test_evaluator = dict(type="TagAccuracy")
test_cfg = dict(type="TestLoop")

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=1e-3))
