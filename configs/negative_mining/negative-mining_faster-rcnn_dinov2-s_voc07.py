_base_ = "../_base_/faster-rcnn_dinov2-s_voc07.py"

model = dict(train_cfg=dict(rcnn=dict(sampler=dict(type="NegativeMiningSampler"))))
