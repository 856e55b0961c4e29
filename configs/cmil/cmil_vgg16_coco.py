_base_ = "cmil_vgg16_voc07.py"

model = dict(roi_head=dict(num_classes=80), test_cfg=dict(max_per_img=100))

data_root = "data/coco/"
train_dataloader = dict(
    dataset=dict(
        data_root=data_root, ann_file="annotations/instances_train2017.json", data_prefix=dict(img="train2017/")
    )
)
label_evaluator = dict(truth=data_root + "annotations/instances_train2017.json")
test_dataloader = dict(
    dataset=dict(
        type="CocoDataset",
        data_root=data_root,
        ann_file="annotations/instances_val2017.json",
        data_prefix=dict(_delete_=True, img="val2017/"),
    )
)
test_evaluator = dict(_delete_=True, type="CocoMetric", ann_file=data_root + "annotations/instances_val2017.json")

# An epoch is 24 times as long as on VOC07.
train_cfg = dict(max_epochs=8)
param_scheduler = [dict(type="MultiStepLR", milestones=[4], gamma=0.1)]
