# The `no-masks` recipe: C-MIL on selective search, so that no model has learnt from boxes or masks.
# Nothing is retrained, because its boxes often hold several objects, and a dense detector learns to repeat that.
_base_ = "cmil_dinov2-s_voc07.py"

stages = [
    dict(type="ZoomStage", zoom=None),
    dict(type="ProposalStage"),
    dict(type="FeatureStage"),
    dict(type="PriorStage", epochs=2, min_images=6400, batch_size=16, lr=3e-3),
    dict(type="TrainStage", min_images_per_epoch=1000),
    dict(type="LabelStage"),
]
model = dict(
    roi_head=dict(prior=dict(sparsity=3.0, dropout=0.4)),
    test_cfg=dict(iou_threshold=0.4, vote_iou=0.4, rescore=True),
)
test_min_score = 0.05
train_cfg = dict(max_epochs=1)
