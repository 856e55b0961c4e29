# WSDDN with OICR's three refinement branches (Tang et al., CVPR 2017).
_base_ = "wsddn_vgg16_voc07.py"

model = dict(roi_head=dict(branch=dict(background_iou=(0.1, 0.5), weighted=True), branch_weights=(3, 1, 1)))
