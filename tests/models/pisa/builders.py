"""Tiny stock detectors, and RoI heads whose outputs a test dictates."""

import copy
import functools

import torch
from mmdet.models.task_modules import AssignResult, SamplingResult
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmdet.structures.mask import BitmapMasks
from mmengine import ConfigDict
from mmengine.structures import InstanceData

from mmwsod.apis.configs import load_config
from mmwsod.datasets.pipelines import nested_configs

DETECTORS = {
    **{name: f"pisa_{name}_r50_fpn_1x_coco" for name in ("faster-rcnn", "mask-rcnn", "cascade-rcnn")},
    **{name: f"pisa_{name}_r50_fpn_1x_coco" for name in ("retinanet", "atss", "fcos")},
    "ssd": "pisa_ssd300_coco",
}
OFF = dict(isr_p=None, isr_n=None, carl=None)
OBJECT = [0.0, 0, 100, 100]


@functools.cache
def _tiny_config(name):
    cfg = load_config(name)
    model = cfg.model
    narrow = ("in_channels", "feat_channels", "out_channels", "fc_out_channels", "conv_out_channels")
    for part in nested_configs([model.get(key) for key in ("rpn_head", "roi_head", "bbox_head", "train_cfg")]):
        part.update({key: 32 for key in narrow if key in part})
        smaller = dict(num_classes=2, stacked_convs=1, num_convs=1, num=16, max_per_img=30)
        part.update({key: value for key, value in smaller.items() if key in part})
    if "rpn" in model.test_cfg:
        model.test_cfg.rpn.max_per_img = 10
    if model.backbone.type == "TimmBackbone":
        model.backbone.update(pretrained=False, depth=1, embed_dim=32, num_heads=2)
        fpn = model.neck.type == "FPN"
        model.neck.update(
            dict(in_channels=[32, 32], out_channels=32) if fpn else dict(in_channels=32, channels=32)
        )
        return cfg
    levels = 6 if "ssd" in name else 5
    first = 0 if "roi_head" in model else 1
    model.backbone = dict(type="ResNet", depth=18, base_channels=4, stem_channels=4, norm_eval=False)
    model.neck = dict(type="FPN", in_channels=[4, 8, 16, 32], out_channels=32, start_level=first, num_outs=levels)
    if "ssd" in name:
        model.bbox_head.in_channels = [32] * levels
    return cfg


def tiny_config(name):
    return copy.deepcopy(_tiny_config(DETECTORS.get(name, name)))


def build(name, pisa=None, stock=False, **options):
    """Always with the same weights. ``options`` are keys below ``model``, with ``__`` for dots."""
    cfg = tiny_config(name)
    cfg.merge_from_dict({f"model.{key.replace('__', '.')}": value for key, value in options.items()})
    cfg.model.update(dict(type=cfg.model.pop("base")) if stock else dict(pisa=pisa))
    torch.manual_seed(0)
    return MODELS.build(cfg.model).train()


def batch(counts, size=96):
    """Images with these numbers of objects."""
    generator, samples = torch.Generator().manual_seed(1), []
    for count in counts:
        corners, sides = torch.rand(2, count, 2, generator=generator)
        boxes = torch.cat([corners * 0.4, corners * 0.4 + 0.3 + sides * 0.3], 1) * size
        masks = BitmapMasks(torch.ones(count, size, size, dtype=torch.uint8).numpy(), size, size)
        labels = torch.randint(2, (count,), generator=generator)
        sample = DetDataSample(gt_instances=InstanceData(bboxes=boxes, labels=labels, masks=masks))
        sample.set_metainfo(dict(img_shape=(size, size), ori_shape=(size, size), scale_factor=(1.0, 1.0)))
        samples.append(sample)
    images = torch.randint(256, (len(counts), 3, size, size), generator=generator, dtype=torch.uint8)
    return dict(inputs=list(images), data_samples=samples)


def step(model, counts=(2, 3)):
    """Each logged value, and the gradient of the total by parameter."""
    torch.manual_seed(2)
    model.zero_grad()
    total, logged = model.parse_losses(model(**model.data_preprocessor(batch(counts), True), mode="loss"))
    total.backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
    return {name: value.detach() for name, value in logged.items()}, gradients


def roi_head(sampler=None, **box_head):
    """A ``StandardRoIHead`` of two classes."""
    extractor = dict(
        type="SingleRoIExtractor",
        roi_layer=dict(type="RoIAlign", output_size=2),
        out_channels=4,
        featmap_strides=[8],
    )
    box_head = (
        dict(type="Shared2FCBBoxHead", in_channels=4, fc_out_channels=8, roi_feat_size=2, num_classes=2) | box_head
    )
    train_cfg = dict(
        assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5),
        sampler=dict(type="RandomSampler", num=6, pos_fraction=0.5, add_gt_as_proposals=False) | (sampler or {}),
        pos_weight=-1,
    )
    head = ConfigDict(
        type="StandardRoIHead", bbox_roi_extractor=extractor, bbox_head=box_head, train_cfg=train_cfg
    )
    return MODELS.build(head)


def sampled(priors, objects, truths, labels):
    """A sampling result of all ``priors``. ``objects`` is each one's row in ``truths``, or -1."""
    objects, labels = torch.as_tensor(objects).long(), torch.tensor([*labels, -1])
    assigned = AssignResult(len(truths), objects + 1, None, labels[objects])
    positives, negatives = ((objects >= 0) == wanted for wanted in (True, False))
    flags = torch.zeros(len(objects), dtype=torch.uint8)
    return SamplingResult(positives.nonzero()[:, 0], negatives.nonzero()[:, 0], priors, truths, assigned, flags)


def overlapping(ious, objects=None, labels=(0,)):
    """A sampling result whose RoIs overlap the one box ``OBJECT`` by ``ious``."""
    priors = torch.tensor([[0, 0, 100, 100.0 * iou] for iou in ious]).reshape(-1, 4)
    return sampled(priors, objects or [0] * len(ious), torch.tensor([OBJECT] * len(labels)), labels)


def box_loss(head, results, logits, deltas=None):
    """The losses and the label weights of a RoI head's box head. The deltas are 0 by default."""
    rois = bbox2roi([result.priors for result in results])
    deltas = torch.zeros(len(rois), head.bbox_head.fc_reg.out_features) if deltas is None else deltas
    found = head.bbox_head.loss_and_target(logits, deltas, rois, results, head.train_cfg)
    return found["loss_bbox"], found["bbox_targets"][1]


def sample_negatives(head, priors, logits, deltas=None, sampler=None):
    """Sample from ``priors`` of an image with no object, for which the head gives these outputs."""
    deltas = torch.zeros(len(priors), head.bbox_head.fc_reg.out_features) if deltas is None else deltas
    head._bbox_forward = lambda feats, rois: dict(cls_score=logits, bbox_pred=deltas)
    proposals = InstanceData(priors=priors)
    truth = InstanceData(bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long))
    return (sampler or head.bbox_sampler).sample(
        head.bbox_assigner.assign(proposals, truth), proposals, truth, feats=[]
    )
