Collections:
  - Name: C-MIL
    Metadata:
      Training Techniques:
        - Weak supervision
        - Multiple instance learning
    Paper:
      Title: "C-MIL: Continuation Multiple Instance Learning for Weakly Supervised Object Detection"
    README: configs/cmil/README.md

Models:
  - Name: cmil-retrain_dinov2-s_voc07
    In Collection: C-MIL
    Config: configs/cmil/cmil-retrain_dinov2-s_voc07.py
    Metadata:
      Training Data: VOC2007 trainval, tags only
      Epochs: 8
    Results:
      - Task: Object Detection
        Dataset: VOC2007 test
        Metrics:
          mAP: 68.3
      - Task: Object Detection
        Dataset: VOC2007 trainval
        Metrics:
          CorLoc: 86.7
    Weights: weights/voc07/model.pth
  - Name: cmil-retrain_dinov2-b_voc07
    In Collection: C-MIL
    Config: configs/cmil/cmil-retrain_dinov2-b_voc07.py
    Metadata:
      Training Data: VOC2007 trainval, tags only
      Epochs: 12
    Results:
      - Task: Object Detection
        Dataset: VOC2007 test
        Metrics:
          mAP: 74.0
      - Task: Object Detection
        Dataset: VOC2007 trainval
        Metrics:
          CorLoc: 91.5
    Weights: weights/voc07-large/model.pth
  - Name: cmil-no-masks_dinov2-s_voc07
    In Collection: C-MIL
    Config: configs/cmil/cmil-no-masks_dinov2-s_voc07.py
    Metadata:
      Training Data: VOC2007 trainval, tags only
      Epochs: 1
    Results:
      - Task: Object Detection
        Dataset: VOC2007 test
        Metrics:
          mAP: 55.1
    Weights: weights/voc07-no-masks/model.pth
  - Name: cmil_dinov2-s_voc07
    In Collection: C-MIL
    Config: configs/cmil/cmil_dinov2-s_voc07.py
    Metadata:
      Training Data: VOC2007 trainval, tags only
      Epochs: 2
    Results:
      - Task: Object Detection
        Dataset: VOC2007 test
        Metrics:
          mAP: 51.2
    Weights: weights/voc07-cmil/model.pth
