# Tags of trainval to train on, and the test split to score. Each recipe adds its pipelines.
data_root = "data/VOCdevkit/"

train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(type="TagDataset", data_root=data_root, ann_file="VOC2007/ImageSets/Main/trainval.txt"),
)
label_evaluator = dict(type="CorLocMetric", truth=data_root + "VOC2007/ImageSets/Main/trainval.txt")

test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="VOCDataset",
        data_root=data_root,
        ann_file="VOC2007/ImageSets/Main/test.txt",
        data_prefix=dict(sub_data_root="VOC2007/"),
        test_mode=True,
    ),
)
test_evaluator = dict(type="ContinuousVOCMetric", metric="mAP", eval_mode="11points")
test_cfg = dict(type="TestLoop")
