# The `official` preset: what the authors' released code does, on VGG16.
_base_ = ["../_base_/default_runtime.py", "../_base_/datasets/voc07.py"]

stages = [dict(type="ProposalStage"), dict(type="PriorStage"), dict(type="TrainStage"), dict(type="LabelStage")]

model = dict(
    type="CMIL",
    data_preprocessor=dict(
        type="DetDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(type="DilatedVGG16", model_name="vgg16.tv_in1k", pretrained=True),
    roi_head=dict(
        type="CMILRoIHead",
        num_classes=20,
        in_channels=512,
        stride=8,
        region_features=dict(
            type="RoIPoolFeatures",
            out_channels=4096,
            grid=7,
            ring_ratio=1.8,
            dropout=0.5,
            pretrained=dict(model_name="vgg16.tv_in1k", pretrained=True),
        ),
        scorer=dict(
            type="SubsetSelector",
            continuation=True,
            localization=True,
            image_score="softmax",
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
        branch_weights=(0.1, 0.1),
        prior=None,
    ),
    test_cfg=dict(score_thr=0.005, iou_threshold=0.3, max_per_img=1000, tagged_score_thr=0.2, branches=None),
)
custom_hooks = [dict(type="ContinuationHook", schedule="log")]

bounds = [(608, 800), (496, 656), (400, 544), (720, 960), (864, 1152)]
load_proposals = dict(
    type="LoadRegionProposals", source=dict(type="SelectiveSearch"), min_size=21, max_boxes=2048, whole_image=True
)
train_dataloader = dict(
    dataset=dict(
        pipeline=[load_proposals, dict(type="LoadView", bounds=bounds, flip_prob=0.5), dict(type="PackWeakInputs")]
    )
)
test_dataloader = dict(
    dataset=dict(
        pipeline=[
            load_proposals,
            dict(type="LoadView", bounds=bounds[:1]),
            dict(type="LoadAnnotations"),
            dict(type="PackWeakInputs"),
        ]
    )
)
tta_model = dict(type="ProposalTTAModel")
tta_pipeline = [
    load_proposals,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="LoadView", bounds=[size], flip_prob=flip) for size in bounds for flip in (0, 1)],
            [dict(type="LoadAnnotations")],
            [dict(type="PackWeakInputs")],
        ],
    ),
]
del bounds, load_proposals

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=20)
param_scheduler = [dict(type="MultiStepLR", milestones=[10], gamma=0.1)]
optim_wrapper = dict(
    type="OptimWrapper",
    # The authors' 5e-3 is for Torch7, whose momentum damps the gradient tenfold.
    optimizer=dict(type="SGD", lr=5e-4, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(
        bias_decay_mult=0,
        # Their optimiser steps a shared layer once for each stream that uses it.
        custom_keys={
            "fc6.weight": dict(lr_mult=3),
            "fc7.weight": dict(lr_mult=3),
            "fc6.bias": dict(lr_mult=3, decay_mult=0),
            "fc7.bias": dict(lr_mult=3, decay_mult=0),
            "localize": dict(lr_mult=2),
        },
    ),
)
auto_scale_lr = dict(enable=False, base_batch_size=1)
