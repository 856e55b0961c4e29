# Trains the inheriting config's own model on boxes that C-MIL selects from tags.
selector = __import__("mmwsod").selector_from("cmil-masks_dinov2-s_voc07")
test_min_score = 0.25

stages = [
    dict(type="ZoomStage", zoom=None),
    dict(type="SelectStage"),
    dict(type="TrustStage"),
    dict(type="FeatureStage"),
    dict(type="MineStage", name="mine", miner=dict(type="InstanceMiner", min_share=0.15)),
    dict(type="TrainStage", name="draft", min_images_per_epoch=500, hold_out=0.1),
    dict(type="MineStage", name="remine", miner=dict(type="InstanceMiner", min_share=0.12, max_inside=0.8)),
    dict(type="TrainStage", min_images_per_epoch=500),
    dict(type="MineStage", name="label", miner=dict(type="InstanceMiner", min_share=0.25, max_inside=0.8)),
]
