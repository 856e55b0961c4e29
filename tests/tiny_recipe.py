# C-MIL on DINOv2-S with a one-block random transformer: seconds to run, and no download.
_base_ = [__import__("mmwsod").config_path("cmil_dinov2-s_voc07")]

model = dict(
    backbone=dict(pretrained=False, depth=1, embed_dim=32, num_heads=2),
    roi_head=dict(in_channels=32, region_features=dict(channels=8)),
)
_base_.stages[2].update(epochs=1, min_images=16, batch_size=4)
_base_.stages[3].min_images_per_epoch = 0
default_hooks = dict(logger=dict(interval=1))
for view in (
    _base_.train_dataloader.dataset.pipeline[1],
    _base_.test_dataloader.dataset.pipeline[1],
    *_base_.tta_pipeline[1].transforms[0],
):
    view.shapes = [(56, 70), (70, 56)]
del view
