# The same split and loop, for the default recipe's detector.
_base_ = "s4od_faster-rcnn_dinov2-s_voc07.py"

_default = __import__("mmengine").Config.fromfile(__import__("mmwsod").config_path("default")).to_dict()
model, optim_wrapper = (dict(_default["model"], _delete_=True), dict(_default["optim_wrapper"], _delete_=True))
test_min_score = _default["test_min_score"]
del _default

stages = [
    dict(type="FeatureStage"),
    dict(type="TrainStage", name="teacher", cfg_options={"train_cfg.max_iters": 1500}),
    dict(type="SelectiveNetStage"),
    dict(type="PseudoBoxStage"),
    dict(type="StudentStage", name="student", labeled_share=0, cfg_options={"train_cfg.max_iters": 750}),
    dict(type="FineTuneStage", lr_ratio=1 / 3, cfg_options={"train_cfg.max_iters": 250}),
]
s4od = dict(score_thr=0.5)

train_dataloader = dict(batch_size=8, batch_sampler=None)
train_cfg = dict(max_iters=1500)
_base_.param_scheduler[0].end = 30
auto_scale_lr = dict(base_batch_size=8)
default_hooks = dict(checkpoint=dict(interval=250))
