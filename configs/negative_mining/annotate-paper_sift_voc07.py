# The paper's method: histograms of dense SIFT words, the exact L1 distance, and saliency.
_base_ = "annotate_dinov2-s_voc07.py"

model = dict(
    data_preprocessor=dict(_delete_=True, type="DetDataPreprocessor"),
    backbone=dict(_delete_=True, type="DenseSIFT", stride=8, frozen=True),
    stride=8,
    score=dict(_delete_=True, type="WordScore", words=512, normalisation="root", saliency_weight=1.0),
)
train_dataloader = dict(batch_size=1)
_base_.train_dataloader.dataset.pipeline[0].max_boxes = 100
_base_.stages[2].max_reference_rows = 5000
