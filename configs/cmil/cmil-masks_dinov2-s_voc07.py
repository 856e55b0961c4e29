# C-MIL over SAM masks that are prompted on the class maps: the selector of the default recipe.
_base_ = "cmil_dinov2-s_voc07.py"

stages = [
    dict(type="FeatureStage"),
    dict(type="PriorStage", epochs=2, min_images=6400, batch_size=16, lr=3e-3),
    dict(type="PromptStage", base=4, per_tag=6, limit=24),
    dict(type="ProposalStage"),
    dict(type="TrainStage", min_images_per_epoch=500),
    dict(type="LabelStage"),
]
model = dict(roi_head=dict(prior=dict(type="MaskPrior", sparsity=3.0, dropout=0.4)))
train_cfg = dict(max_epochs=1)
for step in (
    _base_.train_dataloader.dataset.pipeline[0],
    _base_.test_dataloader.dataset.pipeline[0],
    _base_.tta_pipeline[0],
):
    step.source = dict(type="MaskProposals", model_name="facebook/sam2.1-hiera-tiny", scale=1.0)
del step
