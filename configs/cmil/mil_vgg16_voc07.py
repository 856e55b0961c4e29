# Baseline: plain MIL, which is the paper's method with no continuation.
_base_ = "cmil-paper_vgg16_voc07.py"

model = dict(roi_head=dict(scorer=dict(continuation=False), branch=dict(continuation=False)))
custom_hooks = []
