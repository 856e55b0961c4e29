"""Registered models and their parts."""

from mmwsod.models.backbones.cached import CachedBackbone
from mmwsod.models.backbones.timm_backbone import TimmBackbone
from mmwsod.models.backbones.vgg import DilatedVGG16
from mmwsod.models.data_preprocessors.cached_features import CachedFeaturePreprocessor
from mmwsod.models.detectors.cmil import CMIL
from mmwsod.models.detectors.proposal_tta import ProposalTTAModel
from mmwsod.models.roi_heads.cmil_roi_head import CMILRoIHead
from mmwsod.models.roi_heads.detector_branch import DetectorBranch
from mmwsod.models.roi_heads.priors import ClassMapPrior
from mmwsod.models.roi_heads.region_features import MeanPoolFeatures, RoIPoolFeatures
from mmwsod.models.roi_heads.scorers import SubsetSelector, WSDDNScorer
from mmwsod.models.task_modules.miners import BestBoxMiner, MISTMiner

__all__ = [
    "CMIL",
    "BestBoxMiner",
    "CMILRoIHead",
    "CachedBackbone",
    "CachedFeaturePreprocessor",
    "ClassMapPrior",
    "DetectorBranch",
    "DilatedVGG16",
    "MISTMiner",
    "MeanPoolFeatures",
    "ProposalTTAModel",
    "RoIPoolFeatures",
    "SubsetSelector",
    "TimmBackbone",
    "WSDDNScorer",
]
