# Boxes for a tenth of VOC07 trainval and the rest as the pool, for a small Faster R-CNN on cached features.
_base_ = "../_base_/faster-rcnn_dinov2-s_voc07.py"

stages = [
    dict(type="FeatureStage"),
    dict(type="TrainStage", name="teacher"),
    dict(type="SelectiveNetStage"),
    dict(type="PseudoBoxStage"),
    dict(type="StudentStage", name="student", labeled_share=0.3),
    dict(type="FineTuneStage", lr_ratio=0.3, cfg_options={"train_cfg.max_iters": 1000}),
]
s4od = dict(variant="s4od")

train_dataloader = dict(sampler=dict(type="InfiniteSampler"), dataset=dict(indices=list(range(0, 5010, 10))))
# The labelled images are taken out of it.
unlabeled_dataset = dict(
    type="UnlabeledDataset", data_root=_base_.data_root, ann_file="VOC2007/ImageSets/Main/trainval.txt"
)

# Counted in steps, so that every variant trains for equally long.
train_cfg = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=2500)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=500))
log_processor = dict(by_epoch=False)
