Collections:
  - Name: Negative mining
    Paper:
      Title: In Defence of Negative Mining for Annotating Weakly Labelled Data
    README: configs/negative_mining/README.md

Models:
  - Name: annotate_dinov2-s_voc07
    In Collection: Negative mining
    Config: configs/negative_mining/annotate_dinov2-s_voc07.py
