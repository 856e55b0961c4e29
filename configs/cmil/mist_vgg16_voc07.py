# OICR with MIST's mining of several objects per class, and box regression (Ren et al., CVPR 2020).
_base_ = "oicr_vgg16_voc07.py"

model = dict(roi_head=dict(miner=dict(type="MISTMiner", share=0.15, max_iou=0.2), branch=dict(regress=True)))
