"""Registered models and their parts."""

from mmwsod.models.annotators.box_scores import BoxScore, RegionScore, WordScore
from mmwsod.models.annotators.negative_miner import NegativeMiner
from mmwsod.models.backbones.cached import CachedBackbone
from mmwsod.models.backbones.dense_sift import DenseSIFT
from mmwsod.models.backbones.timm_backbone import TimmBackbone
from mmwsod.models.backbones.vgg import DilatedVGG16
from mmwsod.models.classifiers.memory import SelfOrganizingMemory
from mmwsod.models.classifiers.memory_classifier import MemoryClassifier
from mmwsod.models.data_preprocessors.cached_features import CachedFeaturePreprocessor
from mmwsod.models.dense_heads.cell_head import CellHead
from mmwsod.models.detectors.cell_detector import CellDetector
from mmwsod.models.detectors.cmil import CMIL
from mmwsod.models.detectors.pisa import PISA
from mmwsod.models.detectors.proposal_tta import CellTTAModel, ProposalTTAModel
from mmwsod.models.detectors.s4od import S4OD
from mmwsod.models.losses.carl_loss import CARLLoss
from mmwsod.models.necks.affinity_neck import AffinityNeck
from mmwsod.models.roi_heads.cmil_roi_head import CMILRoIHead
from mmwsod.models.roi_heads.detector_branch import DetectorBranch
from mmwsod.models.roi_heads.priors import ClassMapPrior, MaskPrior
from mmwsod.models.roi_heads.region_features import MeanPoolFeatures, RoIPoolFeatures
from mmwsod.models.roi_heads.scorers import SubsetSelector, WSDDNScorer
from mmwsod.models.task_modules.isr_sampler import ISRSampler
from mmwsod.models.task_modules.miners import BestBoxMiner, InstanceMiner, MISTMiner
from mmwsod.models.task_modules.negative_mining_sampler import NegativeMiningSampler
from mmwsod.models.task_modules.safe_zone_assigner import SafeZoneAssigner
from mmwsod.models.task_modules.selective_net import SelectiveNet

__all__ = [
    "CMIL",
    "PISA",
    "S4OD",
    "AffinityNeck",
    "BestBoxMiner",
    "BoxScore",
    "CARLLoss",
    "CMILRoIHead",
    "CachedBackbone",
    "CachedFeaturePreprocessor",
    "CellDetector",
    "CellHead",
    "CellTTAModel",
    "ClassMapPrior",
    "DenseSIFT",
    "DetectorBranch",
    "DilatedVGG16",
    "ISRSampler",
    "InstanceMiner",
    "MISTMiner",
    "MaskPrior",
    "MeanPoolFeatures",
    "MemoryClassifier",
    "NegativeMiner",
    "NegativeMiningSampler",
    "ProposalTTAModel",
    "RegionScore",
    "RoIPoolFeatures",
    "SafeZoneAssigner",
    "SelectiveNet",
    "SelfOrganizingMemory",
    "SubsetSelector",
    "TimmBackbone",
    "WSDDNScorer",
    "WordScore",
]
