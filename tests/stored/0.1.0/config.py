auto_scale_lr = dict(base_batch_size=1, enable=False)
custom_hooks = [
    dict(schedule='log', type='ContinuationHook'),
]
custom_imports = dict(imports=[
    'mmwsod',
])
default_hooks = dict(
    checkpoint=dict(interval=1, max_keep_ckpts=2, type='CheckpointHook'),
    class_count=dict(type='ClassCountHook'),
    logger=dict(interval=1, type='LoggerHook'),
    param_scheduler=dict(type='ParamSchedulerHook'),
    sampler_seed=dict(type='DistSamplerSeedHook'),
    timer=dict(type='IterTimerHook'),
    visualization=dict(type='DetVisualizationHook'))
default_scope = 'mmdet'
env_cfg = dict(cudnn_benchmark=False, dist_cfg=dict(backend='nccl'))
load_from = None
log_level = 'WARNING'
log_processor = dict(by_epoch=True, type='LogProcessor', window_size=50)
model = dict(
    backbone=dict(
        class_token=True,
        depth=1,
        dynamic_img_size=True,
        embed_dim=32,
        frozen=True,
        model_name='vit_small_patch14_reg4_dinov2.lvd142m',
        num_heads=2,
        pretrained=False,
        type='TimmBackbone'),
    data_preprocessor=dict(
        bgr_to_rgb=True,
        mean=[
            123.675,
            116.28,
            103.53,
        ],
        std=[
            58.395,
            57.12,
            57.375,
        ],
        type='DetDataPreprocessor'),
    roi_head=dict(
        branch=dict(
            background_iou=(
                0.1,
                0.4,
            ),
            continuation=False,
            foreground_iou=0.6,
            regress=False,
            samples=(
                32,
                96,
            ),
            type='DetectorBranch',
            weighted=False),
        branch_weights=(1.0, ),
        in_channels=32,
        miner=dict(type='BestBoxMiner'),
        num_classes=3,
        prior=dict(
            softness=0.1,
            temperature=0.1,
            threshold=0.4,
            top_cells=8,
            type='ClassMapPrior'),
        prior_weight=6.0,
        region_features=dict(
            channels=8, ring_ratio=1.4, type='MeanPoolFeatures'),
        scorer=dict(
            anchor='box',
            continuation=True,
            image_score='max',
            localization=False,
            partition=dict(join_all=True, top=200, window=40),
            per_class=False,
            type='SubsetSelector'),
        stride=14,
        type='CMILRoIHead'),
    test_cfg=dict(
        branches=None,
        iou_threshold=0.3,
        max_per_img=100,
        score_thr=0.001,
        tagged_score_thr=0.15),
    type='CMIL')
optim_wrapper = dict(
    optimizer=dict(lr=0.001, type='AdamW', weight_decay=0.01),
    type='OptimWrapper')
param_scheduler = [
    dict(
        convert_to_iter_based=True,
        eta_min_ratio=0.05,
        type='CosineAnnealingLR'),
]
randomness = dict(seed=0)
runner_type = 'mmwsod.StageRunner'
stages = [
    dict(type='ProposalStage'),
    dict(type='FeatureStage'),
    dict(batch_size=4, epochs=1, lr=0.003, min_images=16, type='PriorStage'),
    dict(min_images_per_epoch=0, type='TrainStage'),
    dict(type='LabelStage'),
]
test_cfg = dict(type='TestLoop')
test_dataloader = dict(
    batch_size=1,
    dataset=dict(
        ann_file='run/tags.json',
        pipeline=[
            dict(
                source=dict(
                    max_boxes=1500,
                    max_iou=0.8,
                    max_pixels=120000,
                    scales=(
                        200,
                        400,
                    ),
                    type='SelectiveSearch'),
                type='LoadRegionProposals'),
            dict(shapes=[
                (
                    56,
                    70,
                ),
                (
                    70,
                    56,
                ),
            ], type='LoadView'),
            dict(type='PackWeakInputs'),
        ],
        test_mode=True,
        type='TagDataset'),
    num_workers=0,
    sampler=dict(shuffle=False, type='DefaultSampler'))
test_evaluator = []
train_cfg = dict(max_epochs=2, type='EpochBasedTrainLoop')
train_dataloader = dict(
    batch_size=1,
    dataset=dict(
        ann_file='run/tags.json',
        pipeline=[
            dict(
                source=dict(
                    max_boxes=1500,
                    max_iou=0.8,
                    max_pixels=120000,
                    scales=(
                        200,
                        400,
                    ),
                    type='SelectiveSearch'),
                type='LoadRegionProposals'),
            dict(shapes=[
                (
                    56,
                    70,
                ),
                (
                    70,
                    56,
                ),
            ], type='LoadView'),
            dict(type='PackWeakInputs'),
        ],
        type='TagDataset'),
    num_workers=0,
    sampler=dict(shuffle=True, type='DefaultSampler'))
tta_model = dict(type='ProposalTTAModel')
tta_pipeline = [
    dict(
        source=dict(
            max_boxes=1500,
            max_iou=0.8,
            max_pixels=120000,
            scales=(
                200,
                400,
            ),
            type='SelectiveSearch'),
        type='LoadRegionProposals'),
    dict(
        transforms=[
            [
                dict(
                    flip_prob=0,
                    shapes=[
                        (
                            56,
                            70,
                        ),
                        (
                            70,
                            56,
                        ),
                    ],
                    type='LoadView'),
                dict(
                    flip_prob=1,
                    shapes=[
                        (
                            56,
                            70,
                        ),
                        (
                            70,
                            56,
                        ),
                    ],
                    type='LoadView'),
            ],
            [
                dict(type='PackWeakInputs'),
            ],
        ],
        type='TestTimeAug'),
]
val_cfg = None
val_dataloader = None
val_evaluator = None
visualizer = dict(
    name='visualizer',
    type='DetLocalVisualizer',
    vis_backends=[
        dict(type='LocalVisBackend'),
    ])
