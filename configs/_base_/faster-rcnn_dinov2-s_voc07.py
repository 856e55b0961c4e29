# mmdet's Faster R-CNN, cut down to train on a CPU in minutes.
_base_ = ["mmdet::_base_/models/faster-rcnn_r50_fpn.py", "voc07_boxes_dinov2-s.py"]

model = dict(
    data_preprocessor=dict(_base_.frozen.data_preprocessor, _delete_=True),
    backbone=dict(_base_.frozen.backbone, _delete_=True),
    # The backbone's second level is its class token.
    neck=dict(in_channels=[384, 384], out_channels=64, end_level=0, num_outs=1),
    rpn_head=dict(in_channels=64, feat_channels=64, anchor_generator=dict(scales=[3, 6, 12, 22], strides=[14])),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=5, sampling_ratio=1), out_channels=64, featmap_strides=[14]
        ),
        bbox_head=dict(in_channels=64, fc_out_channels=256, roi_feat_size=5, num_classes=20),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=600, max_per_img=300), rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=dict(nms_pre=600, max_per_img=100), rcnn=dict(score_thr=0.01)),
)
