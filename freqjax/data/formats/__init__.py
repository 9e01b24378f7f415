"""One reader for each format of segmentation data. All give the `records.Record` of an image."""
