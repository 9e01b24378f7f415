"""ImageNet's statistics, for RGB from 0 to 255. Models of 8-bit RGB standardise by them."""

MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
