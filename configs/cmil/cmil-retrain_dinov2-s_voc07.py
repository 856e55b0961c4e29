# The `default` recipe: C-MIL selects among SAM masks, and a light dense detector is trained on the result.
_base_ = ["../_base_/default_runtime.py", "../_base_/datasets/voc07.py", "../_base_/retrain.py"]

model = dict(
    type="CellDetector",
    # The selector's own, so that both read the same cached features.
    data_preprocessor=_base_.selector.model.data_preprocessor.to_dict(),
    backbone=_base_.selector.model.backbone.to_dict(),
    neck=dict(type="AffinityNeck", in_channels=384, channels=96, distances=(1, 2, 4), dropout=0.2),
    bbox_head=dict(
        type="CellHead", num_classes=20, in_channels=96, skip_channels=384, stride=14, tagged_background=0.6
    ),
    window=24,
    scales=(0.75, 1.25),
    test_cfg=dict(score_thr=0.005, iou_threshold=0.5, max_per_img=100),
)
# For unlabelled images, when fit is given some.
s4od = dict(score_thr=0.5)

pipeline = [
    dict(type="LoadAnnotations"),
    dict(type="LoadView", shapes=[(336, 448), (448, 336), (392, 392)]),
    dict(type="PackWeakInputs"),
]
train_dataloader = dict(batch_size=8, num_workers=0, dataset=dict(pipeline=pipeline))
# The truth is loaded last, to stay in the original's pixels.
test_dataloader = dict(num_workers=0, dataset=dict(pipeline=[pipeline[1], pipeline[0], pipeline[2]]))
del pipeline

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=4)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True),
]
optim_wrapper = dict(
    type="OptimWrapper", optimizer=dict(type="MuonAdamW", lr=3e-3, kernel_lr_ratio=7.0, weight_decay=0.05)
)
auto_scale_lr = dict(enable=False, base_batch_size=8)
