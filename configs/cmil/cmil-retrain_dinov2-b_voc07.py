# The `large` recipe: the default one with DINOv2-B, masks from more pixels, and a wider head trained for longer.
_base_ = "cmil-retrain_dinov2-s_voc07.py"

backbone = dict(model_name="vit_base_patch14_reg4_dinov2.lvd142m", int8=True)
selector = dict(model=dict(backbone=backbone, roi_head=dict(in_channels=768)))
model = dict(
    backbone=backbone,
    neck=dict(in_channels=768, channels=128),
    bbox_head=dict(in_channels=128, skip_channels=768),
    test_cfg=dict(vote_iou=0.7),
)
# Test and detect on each image and its mirror image.
tta_by_default = True
tta_model = dict(type="CellTTAModel", tta_cfg=dict(nested_penalty=0.5))
train_cfg = dict(max_epochs=6)
for loader in (_base_.selector.train_dataloader, _base_.selector.test_dataloader):
    loader.dataset.pipeline[0].source.scale = 1.5
del backbone, loader
