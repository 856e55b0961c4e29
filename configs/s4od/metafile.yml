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
