# Without the consistency term, whose second view of each image would double the cached features.
_base_ = "s4od_cell_dinov2-s_voc07.py"

s4od = dict(variant="s2od")
