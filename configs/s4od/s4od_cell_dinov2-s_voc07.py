# Boxes for a tenth of VOC07 trainval and the rest as the pool, for the default recipe's detector.
_base_ = "../_base_/voc07_boxes_dinov2-s.py"

_default = __import__("mmengine").Config.fromfile(__import__("mmwsod").config_path("default")).to_dict()
model, test_min_score = _default["model"], _default["test_min_score"]
optim_wrapper = dict(_default["optim_wrapper"], _delete_=True)
del _default

stages = [
    dict(type="FeatureStage"),
    dict(type="TrainStage", name="teacher", cfg_options={"train_cfg.max_iters": 1500}),
    dict(type="SelectiveNetStage"),
    dict(type="PseudoBoxStage"),
    dict(type="StudentStage", name="student", labeled_share=0, cfg_options={"train_cfg.max_iters": 750}),
    dict(type="FineTuneStage", lr_ratio=1 / 3, cfg_options={"train_cfg.max_iters": 250}),
]
s4od = dict(variant="s4od", score_thr=0.5)

train_dataloader = dict(
    batch_size=8,
    batch_sampler=None,
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(indices=list(range(0, 5010, 10))),
)
# The labelled images are taken out of it.
unlabeled_dataset = dict(
    type="UnlabeledDataset", data_root=_base_.data_root, ann_file="VOC2007/ImageSets/Main/trainval.txt"
)

# Counted in steps, so that every variant trains for equally long.
train_cfg = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=1500)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=8)
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=250))
log_processor = dict(by_epoch=False)
