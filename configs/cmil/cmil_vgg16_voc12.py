# Trains on `train` and scores `val`, because the test split's boxes are not public.
_base_ = "cmil_vgg16_voc07.py"

train_dataloader = dict(dataset=dict(ann_file="VOC2012/ImageSets/Main/train.txt"))
label_evaluator = dict(truth=_base_.data_root + "VOC2012/ImageSets/Main/train.txt")
test_dataloader = dict(
    dataset=dict(ann_file="VOC2012/ImageSets/Main/val.txt", data_prefix=dict(sub_data_root="VOC2012/"))
)
test_evaluator = dict(eval_mode="area")
