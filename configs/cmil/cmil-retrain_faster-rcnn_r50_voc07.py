# A stock detector, trained from pixels on the default recipe's boxes. Its weights load in plain MMDetection.
_base_ = [
    "mmdet::_base_/models/faster-rcnn_r50_fpn.py",
    "../_base_/default_runtime.py",
    "../_base_/datasets/voc07.py",
    "../_base_/retrain.py",
]

stages = [
    dict(type="ZoomStage", zoom=None),
    dict(type="SelectStage"),
    # A stock head trusts all its boxes alike, so it gets only the surer ones.
    dict(type="MineStage", name="mine", miner=dict(type="InstanceMiner", min_share=0.35)),
    dict(type="TrainStage", min_images_per_epoch=500),
    dict(type="MineStage", name="label", miner=dict(type="InstanceMiner", min_share=0.25, max_inside=0.8)),
]
model = dict(roi_head=dict(bbox_head=dict(num_classes=20)))

load, annotate = dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")
resize, pack = dict(type="Resize", scale=(1000, 600), keep_ratio=True), dict(type="PackDetInputs")
train_dataloader = dict(
    batch_size=2, dataset=dict(pipeline=[load, annotate, resize, dict(type="RandomFlip", prob=0.5), pack])
)
test_dataloader = dict(dataset=dict(pipeline=[load, resize, annotate, pack]))
del load, annotate, resize, pack

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=500),
    dict(type="MultiStepLR", milestones=[9], gamma=0.1),
]
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="SGD", lr=0.00125, momentum=0.9, weight_decay=1e-4))
auto_scale_lr = dict(enable=False, base_batch_size=2)
