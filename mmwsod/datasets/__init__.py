"""Data sets of tagged images, and the transforms that feed them to a detector."""

from mmwsod.datasets.bags import BagSampler, WebImageDataset
from mmwsod.datasets.pseudo_box_dataset import PseudoBoxDataset
from mmwsod.datasets.tag_dataset import TagDataset
from mmwsod.datasets.transforms.load_view import LoadView
from mmwsod.datasets.transforms.packing import PackWeakInputs
from mmwsod.datasets.transforms.proposals import LoadRegionProposals, MoveProposals
from mmwsod.datasets.unlabeled_dataset import UnlabeledDataset

__all__ = [
    "BagSampler",
    "LoadRegionProposals",
    "LoadView",
    "MoveProposals",
    "PackWeakInputs",
    "PseudoBoxDataset",
    "TagDataset",
    "UnlabeledDataset",
    "WebImageDataset",
]
