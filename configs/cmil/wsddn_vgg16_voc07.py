# Baseline: WSDDN (Bilen and Vedaldi, CVPR 2016), with no detector branch.
_base_ = "mil_vgg16_voc07.py"

model = dict(
    roi_head=dict(scorer=dict(_delete_=True, type="WSDDNScorer"), branch_weights=()),
    test_cfg=dict(score_thr=1e-5, max_per_img=100),
)
