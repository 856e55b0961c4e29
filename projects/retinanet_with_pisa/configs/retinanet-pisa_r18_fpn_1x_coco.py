_base_ = ["mmdet::retinanet/retinanet_r18_fpn_1x_coco.py", __import__("mmwsod").config_path("_base_/plugin.py")]

model = dict(type="PISA", base="RetinaNet", pisa=dict(carl=dict(bias=0.5)))
optim_wrapper = dict(clip_grad=dict(max_norm=35, norm_type=2))
