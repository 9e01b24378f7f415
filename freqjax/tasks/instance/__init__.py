"""Instance segmentation."""

from freqjax.tasks.instance.instances import Instances
from freqjax.tasks.instance.predictor import Predictor
from freqjax.tasks.instance.task import InstanceTask

__all__ = ["InstanceTask", "Instances", "Predictor"]
