"""The compiled ops that common detectors need, with the signatures of ``mmcv._ext``, on any device."""

import torch
import torchvision
from torch import Tensor
from torch.nn import functional

__all__ = ["nms", "nms_match", "sigmoid_focal_loss_backward", "sigmoid_focal_loss_forward"]


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float()
    if offset:
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], 1)
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def nms_match(dets: Tensor, iou_threshold: float) -> list[list[int]]:
    """Each kept box followed by those it suppresses. Unlike in NMS, an IoU at the threshold counts."""
    order = dets[:, 4].argsort(descending=True, stable=True)
    boxes = dets[order, :4].float()
    overlapping = (torchvision.ops.box_iou(boxes, boxes) >= iou_threshold).fill_diagonal_(True).cpu().numpy()
    indices = order.cpu().numpy()
    free = overlapping.diagonal().copy()
    groups = []
    for rank in range(len(indices)):
        if free[rank]:
            members = overlapping[rank] & free
            free &= ~members
            groups.append(indices[members].tolist())
    return groups


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    num_classes = logits.shape[1]  # Also the label of the background.
    targets = functional.one_hot(labels, num_classes + 1)[:, :num_classes].float()
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), targets, alpha, gamma)
    return loss * functional.pad(weight, (0, 1), value=1)[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, gradient: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        gradient.copy_(torch.autograd.grad(_focal_loss(logits, labels, weight, gamma, alpha).sum(), logits)[0])
