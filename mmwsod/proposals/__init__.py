"""Candidate boxes for an image."""

from mmwsod.proposals.masks import MaskProposals
from mmwsod.proposals.sources import ProposalFile, SelectiveSearch

__all__ = ["MaskProposals", "ProposalFile", "SelectiveSearch"]
