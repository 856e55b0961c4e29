"""Reading and writing users' files: images, tags, boxes, proposals and the cache."""
