# With the other changes that mmdet's own PISA config makes: smooth L1, and twice the proposals.
_base_ = "pisa_faster-rcnn_r50_fpn_1x_coco.py"

model = dict(
    roi_head=dict(bbox_head=dict(loss_bbox=dict(type="SmoothL1Loss", beta=1.0))),
    train_cfg=dict(rpn_proposal=dict(max_per_img=2000)),
    test_cfg=dict(rpn=dict(nms_pre=2000, max_per_img=2000)),
)
