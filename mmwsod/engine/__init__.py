"""Hooks, and the runner that takes a recipe through its stages."""

from mmwsod.engine.hooks.class_count import ClassCountHook
from mmwsod.engine.hooks.continuation import ContinuationHook
from mmwsod.engine.hooks.memory import MemoryHook
from mmwsod.engine.hooks.progress import ProgressHook
from mmwsod.engine.hooks.reseed import ReseedHook
from mmwsod.engine.muon import MuonAdamW
from mmwsod.engine.stage_runner import StageRunner
from mmwsod.engine.stages.annotate import AnnotateStage
from mmwsod.engine.stages.audit import AuditStage
from mmwsod.engine.stages.base import STAGES, CacheStage, Stage
from mmwsod.engine.stages.check import CheckStage
from mmwsod.engine.stages.collect import CollectStage
from mmwsod.engine.stages.features import FeatureStage
from mmwsod.engine.stages.fine_tune import FineTuneStage
from mmwsod.engine.stages.label import LabelStage
from mmwsod.engine.stages.memory_pictures import MemoryPicturesStage
from mmwsod.engine.stages.mine import MineStage
from mmwsod.engine.stages.prior import PriorStage
from mmwsod.engine.stages.prompts import PromptStage
from mmwsod.engine.stages.proposals import ProposalStage
from mmwsod.engine.stages.pseudo_boxes import PseudoBoxStage
from mmwsod.engine.stages.select import SelectStage
from mmwsod.engine.stages.selective_net import SelectiveNetStage
from mmwsod.engine.stages.student import StudentStage
from mmwsod.engine.stages.train import TrainStage
from mmwsod.engine.stages.trust import TrustStage
from mmwsod.engine.stages.zoom import ZoomStage

__all__ = [
    "STAGES",
    "AnnotateStage",
    "AuditStage",
    "CacheStage",
    "CheckStage",
    "ClassCountHook",
    "CollectStage",
    "ContinuationHook",
    "FeatureStage",
    "FineTuneStage",
    "LabelStage",
    "MemoryHook",
    "MemoryPicturesStage",
    "MineStage",
    "MuonAdamW",
    "PriorStage",
    "ProgressHook",
    "PromptStage",
    "ProposalStage",
    "PseudoBoxStage",
    "ReseedHook",
    "SelectStage",
    "SelectiveNetStage",
    "Stage",
    "StageRunner",
    "StudentStage",
    "TrainStage",
    "TrustStage",
    "ZoomStage",
]
