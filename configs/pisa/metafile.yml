Collections:
  - Name: PISA
    Metadata:
      Training Techniques:
        - Prime sample attention
    Paper:
      URL: https://arxiv.org/abs/1904.04821
      Title: Prime Sample Attention in Object Detection
    README: configs/pisa/README.md

Models:
  - Name: pisa_faster-rcnn_dinov2-s_voc07
    In Collection: PISA
    Config: configs/pisa/pisa_faster-rcnn_dinov2-s_voc07.py
    Metadata:
      Training Data: VOC2007 trainval
      Epochs: 1
    Results:
      - Task: Object Detection
        Dataset: VOC2007 test
        Metrics:
          mAP: 61.9
    Weights: weights/voc07-pisa/model.pth
  - Name: pisa_retinanet_dinov2-s_voc07
    In Collection: PISA
    Config: configs/pisa/pisa_retinanet_dinov2-s_voc07.py
    Metadata:
      Training Data: VOC2007 trainval
      Epochs: 1
