"""The planner's stages by their numbers."""

from reader.kernels import masks, stages
from reader.kernels.jit import StageTable, stage
from reader.kernels.planner import folding, instances, opencv, records, redrawing, values

_STAGES = {
    records.WARP: folding.warp,
    records.TILE: folding.tile,
    records.MIX: folding.mix,
    records.RECOLOUR: values.recolour,
    records.BLUR: values.blur,
    records.SHARPEN: values.sharpen,
    records.NOISE: values.noise,
    records.ERASE: values.erase,
    records.SETTLE: opencv.settle,
    records.CORNERS: opencv.corners,
    records.HOLE: opencv.hole,
    stages.UNDO: values.undo_normalization,
    stages.MOVE_VECTORS: values.move_vectors,
    stages.SCALE_WITH_WIDTH: values.scale_with_width,
    stages.SWAP_CLASSES: values.swap_classes,
    stages.MOVE_NUMBERS: instances.move_numbers,
    stages.MOVE_MASK: instances.move_mask,
    records.REMAP: folding.remap,
    stages.REMAP_INSTANCE: redrawing.remap_instance,
    stages.PASTE: redrawing.paste,
    stages.FIT: instances.fit,
    stages.UPRIGHT_MASK: masks.upright,
    stages.TURNED_MASK: masks.turned,
}
PLANNING = StageTable(max(_STAGES) + 1, lambda number: stage(_STAGES[number]))
