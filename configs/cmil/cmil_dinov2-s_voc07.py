# C-MIL alone, practical on a CPU: a light head and a class-map prior on cached DINOv2-S features.
_base_ = ["../_base_/default_runtime.py", "../_base_/datasets/voc07.py"]

stages = [
    dict(type="ProposalStage"),
    dict(type="FeatureStage"),
    dict(type="PriorStage", epochs=3, min_images=12000, batch_size=16, lr=3e-3),
    dict(type="TrainStage", min_images_per_epoch=1000),
    dict(type="LabelStage"),
]

model = dict(
    type="CMIL",
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        type="TimmBackbone",
        model_name="vit_small_patch14_reg4_dinov2.lvd142m",
        pretrained=True,
        frozen=True,
        class_token=True,
        dynamic_img_size=True,
    ),
    roi_head=dict(
        type="CMILRoIHead",
        num_classes=20,
        in_channels=384,
        stride=14,
        region_features=dict(type="MeanPoolFeatures", channels=64, ring_ratio=1.4),
        scorer=dict(
            type="SubsetSelector",
            continuation=True,
            # Beside the prior, a learnt localisation score lowers CorLoc. Without a prior, it is needed.
            localization=False,
            image_score="max",
            anchor="box",
            per_class=False,
            partition=dict(join_all=True, top=200, window=40),
        ),
        miner=dict(type="BestBoxMiner"),
        branch=dict(
            type="DetectorBranch",
            continuation=False,
            foreground_iou=0.6,
            background_iou=(0.1, 0.4),
            samples=(32, 96),
            weighted=False,
            regress=False,
        ),
        branch_weights=(1.0,),
        prior=dict(type="ClassMapPrior", top_cells=8, temperature=0.1, threshold=0.4, softness=0.1),
        prior_weight=6.0,
    ),
    test_cfg=dict(score_thr=0.001, iou_threshold=0.3, max_per_img=100, tagged_score_thr=0.15, branches=None),
)
custom_hooks = [dict(type="ContinuationHook", schedule="log")]

# Only a few shapes, because bfloat16 on a CPU is fast only for shapes that it has seen.
shapes = [(336, 448), (448, 336), (392, 392)]
load_proposals = dict(
    type="LoadRegionProposals",
    source=dict(type="SelectiveSearch", max_boxes=1500, max_pixels=120000, scales=(200, 400), max_iou=0.8),
)
load_view = dict(type="LoadView", shapes=shapes)
# Reading cached features takes less time than passing them between processes.
train_dataloader = dict(
    num_workers=0, dataset=dict(pipeline=[load_proposals, load_view, dict(type="PackWeakInputs")])
)
test_dataloader = dict(
    num_workers=0,
    dataset=dict(pipeline=[load_proposals, load_view, dict(type="LoadAnnotations"), dict(type="PackWeakInputs")]),
)
tta_model = dict(type="ProposalTTAModel")
tta_pipeline = [
    load_proposals,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="LoadView", shapes=shapes, flip_prob=flip) for flip in (0, 1)],
            [dict(type="LoadAnnotations")],
            [dict(type="PackWeakInputs")],
        ],
    ),
]
del shapes, load_proposals, load_view

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=2)
param_scheduler = [dict(type="CosineAnnealingLR", eta_min_ratio=0.05, convert_to_iter_based=True)]
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.01))
auto_scale_lr = dict(enable=False, base_batch_size=1)
