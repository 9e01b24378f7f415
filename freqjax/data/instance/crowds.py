"""Which annotations with `iscrowd` set are crowds, and which are single objects."""

from typing import Any

POLICIES = ("auto", "keep", "objects")


def is_true_crowd(annotation: dict[str, Any], policy: str) -> bool:
    """For an annotation that has `iscrowd` set, and the value of `data.crowds`.

    CVAT sets it on every mask that it exports as run lengths, so on all that were brushed. Its
    annotations are told by the attribute "occluded", which it gives to each.
    """
    if policy != "auto":
        return policy == "keep"
    attributes = annotation.get("attributes")
    is_cvats = isinstance(attributes, dict) and "occluded" in attributes
    return not (is_cvats and isinstance(annotation.get("segmentation"), dict))
