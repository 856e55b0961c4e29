# With the other change that mmdet's own PISA config makes: smooth L1.
_base_ = "pisa_retinanet_r50_fpn_1x_coco.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="SmoothL1Loss", beta=0.11)))
