# VOC07's own boxes and a short schedule, for a small stock head on cached DINOv2-S features.
_base_ = ["default_runtime.py", "datasets/voc07.py"]

stages = [dict(type="FeatureStage"), dict(type="TrainStage")]
label_evaluator = None

# The default recipe's, so that both read the same cached features.
_selector = __import__("mmwsod").selector_from("cmil_dinov2-s_voc07")
frozen = {key: _selector["model"][key] for key in ("data_preprocessor", "backbone")}
_view = _selector["train_dataloader"]["dataset"]["pipeline"][1]
_annotate, _pack = dict(type="LoadAnnotations"), dict(type="PackWeakInputs")

train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    batch_sampler=dict(type="AspectRatioBatchSampler"),
    dataset=dict(
        type="VOCDataset", data_prefix=dict(sub_data_root="VOC2007/"), pipeline=[_annotate, _view, _pack]
    ),
)
test_dataloader = dict(num_workers=0, dataset=dict(pipeline=[_view, _annotate, _pack]))
test_evaluator = dict(iou_thrs=[0.5, 0.75])
del _selector, _view, _annotate, _pack

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=1)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True),
]
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=35, norm_type=2),
)
auto_scale_lr = dict(enable=False, base_batch_size=2)
