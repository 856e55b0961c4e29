Collections:
  - Name: S4OD
    Paper:
      URL: https://arxiv.org/abs/2007.09162
      Title: Improving Object Detection with Selective Self-Supervised Self-Training
    README: configs/s4od/README.md

Models:
  - Name: s4od_cell_dinov2-s_voc07
    In Collection: S4OD
    Config: configs/s4od/s4od_cell_dinov2-s_voc07.py
  - Name: s2od_cell_dinov2-s_voc07
    In Collection: S4OD
    Config: configs/s4od/s2od_cell_dinov2-s_voc07.py
    Metadata:
      Training Data: VOC2007 trainval, boxes for a tenth
    Results:
      - Task: Object Detection
        Dataset: VOC2007 test
        Metrics:
          mAP: 69.4
    Weights: weights/voc07-s4od/model.pth
