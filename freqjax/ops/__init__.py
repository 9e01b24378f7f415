"""Pure array functions, channels last. The only package that holds tuned code."""

from freqjax.ops.boxes import box_iou
from freqjax.ops.carafe import carafe
from freqjax.ops.conv import conv2d
from freqjax.ops.conv4d import conv4d
from freqjax.ops.dct import dct2, dct_decode, dct_encode, idct2, zigzag
from freqjax.ops.nms import nms
from freqjax.ops.paste import dct_paste, reframe_masks
from freqjax.ops.pool import max_pool
from freqjax.ops.resample import resample
from freqjax.ops.resize import resize
from freqjax.ops.roi_align import pyramid_roi_align, roi_align
from freqjax.ops.shift import global_shift
from freqjax.ops.similarity import local_similarity
from freqjax.ops.transfer import dense_flow, match_cells, transfer_keypoints
from freqjax.ops.volumes import correlation, mutual_filter

__all__ = [
    "box_iou",
    "carafe",
    "conv2d",
    "conv4d",
    "correlation",
    "dct2",
    "dct_decode",
    "dct_encode",
    "dct_paste",
    "dense_flow",
    "global_shift",
    "idct2",
    "local_similarity",
    "match_cells",
    "max_pool",
    "mutual_filter",
    "nms",
    "pyramid_roi_align",
    "reframe_masks",
    "resample",
    "resize",
    "roi_align",
    "transfer_keypoints",
    "zigzag",
]
