"""Box geometry, resizing and NMS."""
