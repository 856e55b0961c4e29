_base_ = ["mmdet::ssd/ssd300_coco.py", __import__("mmwsod").config_path("_base_/plugin.py")]

model = dict(type="PISA", base="SingleStageDetector")
optim_wrapper = dict(clip_grad=dict(max_norm=35, norm_type=2))
