"""What `coco`, `yolo`, `voc` and `labelme` share, and the parts of their formats."""
