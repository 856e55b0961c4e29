"""Class-blind candidate boxes for an image."""

from mmwsod.proposals.sources import ProposalFile, SelectiveSearch

__all__ = ["ProposalFile", "SelectiveSearch"]
