# Negative mining has a say in C-MIL's first anchors, and keeps likely instances out of its background.
_base_ = "../cmil/cmil_dinov2-s_voc07.py"

model = dict(roi_head=dict(sampler=dict(type="NegativeMiningSampler", bank_size=2048)))
