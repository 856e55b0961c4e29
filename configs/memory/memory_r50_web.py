# As in the paper, with a ResNet-50 that is fine-tuned. It needs a GPU.
_base_ = "memory_dinov2-s_web.py"

model = dict(
    backbone=dict(_delete_=True, type="TimmBackbone", model_name="resnet50.a1_in1k", pretrained=True),
    in_channels=2048,
    stride=32,
)
train_dataloader = test_dataloader = dict(num_workers=4)
_base_.train_dataloader.dataset.pipeline[1].flip_prob = 0.5
optim_wrapper = dict(optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, weight_decay=1e-4))
