"""Networks that turn an image into feature maps, all behind the `Backbone` protocol."""

from freqjax.models.backbones.convnext import ConvNeXt
from freqjax.models.backbones.dinov2 import DINOv2
from freqjax.models.backbones.mscan import MSCAN
from freqjax.models.backbones.protocol import Backbone
from freqjax.models.backbones.resnet import ResNet

__all__ = ["MSCAN", "Backbone", "ConvNeXt", "DINOv2", "ResNet"]
