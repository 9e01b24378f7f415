"""Instance masks in COCO's JSON format."""
