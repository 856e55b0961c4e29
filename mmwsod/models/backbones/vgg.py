"""VGG16 as weakly supervised detectors use it."""

from mmdet.registry import MODELS
from torch import Tensor, nn

from mmwsod.models.backbones.timm_backbone import create_timm_model

_POOL4, _POOL5 = 23, 30
_FIRST_CONV3 = 10


@MODELS.register_module()
class DilatedVGG16(nn.Module):
    """VGG16's convolutions at stride 8: no pool4 or pool5, conv5 dilated by 2, conv1 and conv2 frozen.

    Args:
        model_name: timm's name for the weights.
        pretrained: True downloads the weights; a path reads them from that file.
    """

    def __init__(self, model_name: str = "vgg16.tv_in1k", pretrained: bool | str = True) -> None:
        super().__init__()
        layers = list(create_timm_model(model_name, pretrained).features)
        for layer in layers[_POOL4:]:
            if isinstance(layer, nn.Conv2d):
                layer.dilation = layer.padding = (2, 2)
        self.layers = nn.Sequential(*layers[:_POOL4], *layers[_POOL4 + 1 : _POOL5])
        self.layers[:_FIRST_CONV3].requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.layers(images),)
