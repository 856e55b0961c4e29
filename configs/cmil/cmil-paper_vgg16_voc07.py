# The `paper` preset: the method as the paper's text describes it.
_base_ = "cmil_vgg16_voc07.py"

model = dict(
    roi_head=dict(
        scorer=dict(
            localization=False,
            image_score="max",
            anchor="subset",
            per_class=True,
            partition=dict(join_all=False, top=None, window=None),
        ),
        # The fixed thresholds apply only with continuation off.
        branch=dict(continuation=True, foreground_iou=0.5, background_iou=(0, 0.5), samples=None),
        branch_weights=(0.1,),
    )
)
optim_wrapper = dict(paramwise_cfg=dict(_delete_=True, bias_decay_mult=0))

bounds = [(side, side) for side in (688, 480, 576, 864, 1200)]
train_pipeline = _base_.train_dataloader.dataset.pipeline
test_pipeline = _base_.test_dataloader.dataset.pipeline
train_pipeline[1].bounds = bounds
test_pipeline[1].bounds = bounds[:1]
_base_.tta_pipeline[1].transforms[0] = [
    dict(type="LoadView", bounds=[size], flip_prob=flip) for size in bounds for flip in (0, 1)
]
train_pipeline[0].whole_image = test_pipeline[0].whole_image = _base_.tta_pipeline[0].whole_image = False
del bounds, train_pipeline, test_pipeline
