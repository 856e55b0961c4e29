# mmdet's RetinaNet, cut down to train on a CPU in minutes.
_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../_base_/voc07_boxes_dinov2-s.py"]

model = dict(
    type="PISA",
    base="RetinaNet",
    data_preprocessor=dict(_base_.frozen.data_preprocessor, _delete_=True),
    backbone=dict(_base_.frozen.backbone, _delete_=True),
    neck=dict(_delete_=True, type="AffinityNeck", in_channels=384, channels=64, dropout=0, keep_input=False),
    bbox_head=dict(
        num_classes=20,
        in_channels=64,
        feat_channels=64,
        stacked_convs=0,
        loss_bbox=dict(loss_weight=0.5),
        anchor_generator=dict(
            _delete_=True, type="AnchorGenerator", scales=[4, 8, 16, 24], ratios=[0.5, 1.0, 2.0], strides=[14]
        ),
    ),
    test_cfg=dict(nms_pre=500),
)

train_dataloader = dict(batch_size=4)
optim_wrapper = dict(optimizer=dict(type="MuonAdamW", lr=4e-3, kernel_lr_ratio=10.0))
auto_scale_lr = dict(base_batch_size=4)
