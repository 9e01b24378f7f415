"""Instance segmentation."""

from freqjax.tasks.instance.predictor import Instances, Predictor
from freqjax.tasks.instance.task import InstanceTask

__all__ = ["InstanceTask", "Instances", "Predictor"]
