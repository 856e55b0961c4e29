# mmdet's RetinaNet, cut down to train on a CPU in minutes.
_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../_base_/voc07_boxes_dinov2-s.py"]

model = dict(
    type="PISA",
    base="RetinaNet",
    data_preprocessor=dict(_base_.frozen.data_preprocessor, _delete_=True),
    backbone=dict(_base_.frozen.backbone, _delete_=True),
    neck=dict(_delete_=True, type="AffinityNeck", in_channels=384, channels=64, keep_input=False),
    bbox_head=dict(
        num_classes=20,
        in_channels=64,
        feat_channels=64,
        stacked_convs=0,
        anchor_generator=dict(
            _delete_=True, type="AnchorGenerator", scales=[3.5, 7, 13, 22], ratios=[0.5, 1.0, 2.0], strides=[14]
        ),
    ),
    test_cfg=dict(nms_pre=500),
)
