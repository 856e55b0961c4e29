# The `no-masks` recipe: the default one on selective search, so that no model has learnt from boxes or masks.
_base_ = "cmil-retrain_dinov2-s_voc07.py"

selector = dict(__import__("mmwsod").selector_from("cmil_dinov2-s_voc07"), _delete_=True)
selector["model"]["roi_head"]["prior"].update(sparsity=3.0, dropout=0.4)
selector["stages"][2].update(epochs=2, min_images=6400)
selector["train_cfg"]["max_epochs"] = 1
