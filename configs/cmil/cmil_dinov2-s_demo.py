# C-MIL on DINOv2-S, cut down for the small and easy images of `mmwsod demo`.
_base_ = "cmil_dinov2-s_voc07.py"

_base_.stages[2].min_images = 1600
_base_.stages[3].min_images_per_epoch = 200
for view in (
    _base_.train_dataloader.dataset.pipeline[1],
    _base_.test_dataloader.dataset.pipeline[1],
    *_base_.tta_pipeline[1].transforms[0],
):
    view.shapes = [(224, 224)]
del view
