"""Tensor maths that knows nothing of mmdet. Every function works on one image unless it says otherwise.

Shapes: N boxes, C classes, D channels, and H x W feature cells. Boxes are continuous x1, y1, x2, y2.
``tags`` is (C,): +1 present, -1 absent, 0 unknown. ``labels`` holds one class per box, with C for the
background. ``logits`` are raw outputs and ``scores`` are what boxes are ranked by. Ties go to the lower index.
"""
