"""The numbers by which compiled code asks for stages. `jit.StageTable` compiles them on demand."""

import numpy as np

from reader.kernels import colours, opencv_colours, patches

DTYPES = (
    "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64",
    "float16", "float32", "float64",
)  # fmt: skip
ITEMSIZES = tuple(np.dtype(dtype).itemsize for dtype in DTYPES)
_INFOS = [np.finfo(d) if "float" in d else np.iinfo(d.replace("bool", "uint8")) for d in DTYPES]
LIMITS = tuple((float(info.min), float(info.max)) for info in _INFOS)

# The stages of a pixel field. Its table has each of them for every dtype.
EFFECTS = (*colours.EFFECTS, patches.noise, patches.erase, patches.blend, *opencv_colours.EFFECTS)
number_of = EFFECTS.index
(
    PAINT, FILTER, FILTER_SLICES, FILTER_DEPTH, COPY,
    CHECK, DECODE,  # of a stored picture, whatever its dtype
    LOAD, EACH_CHANNEL, LOG, KEEP, STORE,
    KEPT,  # no stage, but the constants that KEEP takes
    DIRECT,  # writes a whole picture into the batch, unless it is NO_STAGE
    PAINTERS,  # and a layer's `painter`
) = range(len(EFFECTS), len(EFFECTS) + 15)  # fmt: skip
NO_STAGE = 1

# The planner's stages. Those below these fold the operation of that kind.
UNDO, MOVE_VECTORS, SCALE_WITH_WIDTH, SWAP_CLASSES = range(14, 18)
MOVE_NUMBERS, MOVE_MASK, FIT, UPRIGHT_MASK, TURNED_MASK, REMAP_INSTANCE, PASTE = range(18, 25)
