# The paper's setting: one COCO class, and a pool that `mmwsod retrieve` chose. See README.md here.
_base_ = [
    "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
    __import__("mmwsod").config_path("_base_/plugin.py"),
]

runner_type = "mmwsod.StageRunner"
stages = [
    dict(type="TrainStage", name="teacher"),
    dict(type="SelectiveNetStage"),
    dict(type="PseudoBoxStage"),
    dict(type="StudentStage", name="student", labeled_share=0, from_teacher=False),
    dict(type="FineTuneStage", lr_ratio=0.1),
]
s4od = dict(variant="s4od")
unlabeled_dataset = dict(type="UnlabeledDataset", ann_file="data/backpack-pool.json")

model = dict(roi_head=dict(bbox_head=dict(num_classes=1)))
train_dataloader = dict(dataset=dict(metainfo=dict(classes=("backpack",))))
val_dataloader = test_dataloader = dict(dataset=dict(metainfo=dict(classes=("backpack",))))
