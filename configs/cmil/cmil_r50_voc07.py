# The `official` preset on a ResNet-50 dilated to stride 16. It has no pretrained fc6 and fc7.
_base_ = "cmil_vgg16_voc07.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        model_name="resnet50.a1_in1k",
        pretrained=True,
        output_stride=16,
        frozen_modules=["conv1", "bn1", "layer1"],
    ),
    neck=dict(
        type="ChannelMapper",
        in_channels=[2048],
        out_channels=256,
        kernel_size=1,
        norm_cfg=dict(type="GN", num_groups=32),
    ),
    roi_head=dict(in_channels=256, stride=16, region_features=dict(out_channels=1024, pretrained=None)),
)
