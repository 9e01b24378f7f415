"""Pairs of images with matching keypoints."""
