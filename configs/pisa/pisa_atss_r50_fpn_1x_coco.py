_base_ = ["mmdet::atss/atss_r50_fpn_1x_coco.py", __import__("mmwsod").config_path("_base_/plugin.py")]

model = dict(type="PISA", base="ATSS")
optim_wrapper = dict(clip_grad=dict(max_norm=35, norm_type=2))
