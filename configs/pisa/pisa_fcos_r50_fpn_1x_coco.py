_base_ = [
    "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
    __import__("mmwsod").config_path("_base_/plugin.py"),
]

model = dict(type="PISA", base="FCOS")
