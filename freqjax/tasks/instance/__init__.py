"""Instance segmentation."""

from freqjax.data.instance.augment import Augmentation
from freqjax.data.instance.instances import Instances
from freqjax.tasks.instance.options import DataOptions, Inference, Loss
from freqjax.tasks.instance.predictor import Predictor
from freqjax.tasks.instance.task import Instance

__all__ = ["Augmentation", "DataOptions", "Inference", "Instance", "Instances", "Loss", "Predictor"]
