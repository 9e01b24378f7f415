"""Images with a mask for each object. Every layout is read into COCO's form."""
