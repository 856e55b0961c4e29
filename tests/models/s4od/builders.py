"""Tiny students, and batches with unlabelled images."""

import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict
from mmengine.structures import InstanceData

from mmwsod.models import SelectiveNet
from mmwsod.models.weights import save_model
from tests.helpers import small_config
from tests.models.pisa.builders import batch, tiny_config

SUPPORTED = ["faster-rcnn", "cascade-rcnn", "retinanet", "atss", "cell"]
EVERYWHERE = [[-2000.0, -2000, 2000, 2000]]


def stock_config(name):
    if name == "cell":
        model = small_config("default", num_classes=2).model
        model.backbone.update(embed_dim=32, num_heads=2)
        model.neck.update(in_channels=32, channels=32, dropout=0)
        model.bbox_head.update(in_channels=32, skip_channels=32)
        model.update(window=8, scales=(1, 1), stretch=0)
        return model
    model = tiny_config(name).model
    model.type = model.pop("base")
    if name == "atss":  # A group of one channel has nothing to normalise on one image's last level.
        model.bbox_head.norm_cfg = dict(type="GN", num_groups=4)
    model.test_cfg.get("rcnn", model.test_cfg).update(score_thr=0, max_per_img=5)
    return model


def student(name, changes=None, **s4od):
    model = stock_config(name)
    torch.manual_seed(0)
    return MODELS.build(
        ConfigDict({**model, "type": "S4OD", "base": model.type, "s4od": s4od, **(changes or {})})
    ).train()


def teacher_files(name, folder, group=2):
    """A random teacher, and a selective net that puts every box in one group."""
    torch.manual_seed(1)
    save_model(folder / "teacher.pth", MODELS.build(stock_config(name)), ["a", "b"])
    net = SelectiveNet(32)
    net.classify.bias.data[group] = 1e4
    save_model(folder / "net.pth", net, [])
    return dict(teacher=str(folder / "teacher.pth"), selective_net=str(folder / "net.pth"), min_score=0)


def pool_batch(counts, zones=None, unlabeled=()):
    """``counts`` are of objects, and None is an image with no boxes field. ``zones`` are every image's."""
    data = batch([count or 0 for count in counts], size=112)
    for index, (sample, count) in enumerate(zip(data["data_samples"], counts, strict=True)):
        del sample.gt_instances.masks
        sample.set_metainfo(dict(unlabeled=index in unlabeled))
        if count is None:
            sample.gt_instances = InstanceData()
        if zones:
            sample.ignored_instances = InstanceData(bboxes=torch.tensor(zones))
    return data


def losses_of(model, data):
    torch.manual_seed(2)
    model.zero_grad()
    return model(**model.data_preprocessor(data, True), mode="loss")


def gradient_norm(model, loss):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return sum(
        float(one.norm()) for one in torch.autograd.grad(loss, weights, allow_unused=True) if one is not None
    )
