_base_ = [__import__("mmwsod").config_path("cmil_dinov2-s_voc07")]

custom_imports = dict(imports=["mmwsod", "projects.centre_prior.centre_prior"])

model = dict(roi_head=dict(prior=dict(_delete_=True, type="CentrePrior", margin=0.15), train_prior=False))
stages = [stage for stage in _base_.stages if stage.type != "PriorStage"]
