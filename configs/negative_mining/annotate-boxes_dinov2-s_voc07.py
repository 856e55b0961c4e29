# Compares each proposal's own mean feature, and that of the ring around it.
_base_ = "annotate_dinov2-s_voc07.py"

model = dict(score=dict(_delete_=True, type="BoxScore", contrast=True, k=1, rows_per_reference=50))
train_dataloader = dict(batch_size=2)
_base_.train_dataloader.dataset.pipeline[0].max_boxes = 100
_base_.stages[2].max_reference_rows = 20_000
