"""Reading under a dataset's own normalizations, and with a converted step's fill for masks."""

from collections.abc import Mapping, Sequence

from reader.augment.program import Program
from reader.augment.step import Outline
from reader.batches.fields import FieldReader, Reading
from reader.batches.passes import PixelField, _in_each_dtype
from reader.batches.rows import Rows
from reader.conversion.mask_fills import mask_fills
from reader.errors import PackError
from reader.format.manifest import Field
from reader.format.normalization import Scaling, fixed_scaling
from reader.format.sides import Twins
from reader.store.store import Store


class DatasetReading(Reading):
    """The outline's fields have the normalizations to apply, and `stored` the pack's."""

    def __init__(
        self, outline: Outline, names: Sequence[str], normalize: bool, stored: Mapping[str, Field]
    ) -> None:
        super().__init__(outline, names, normalize)
        for name in self.pixel_fields:
            field, program = outline.manifest.fields[name], self.program
            if field.prenormalized and field.normalize != stored[name].normalize:
                self.pixel_fields[name] = _Restored(name, field, program, normalize, stored[name])
            elif field.kind == "mask" and mask_fills(program):
                self.pixel_fields[name] = _FilledMask(name, field, program, self.twins(name))


class _Restored(PixelField):
    """Float storage always goes back to the source's units, to be normalized anew."""

    def __init__(
        self, name: str, field: Field, program: Program, normalize: bool, stored: Field
    ) -> None:
        super().__init__(name, field, program, False, None)
        self.normalizes, self.dtype = normalize, "float32" if normalize else self.dtype
        self._record["log"] = logs = fixed_scaling(stored).log
        erases = any(draw.changes and draw.colour and not draw.blends for draw in program.draws)
        if erases and normalize and logs != fixed_scaling(field).log:
            raise PackError(
                f"RandomErasing needs log1p in both the float storage of {name!r} and its new "
                "normalization, or in neither; build with storage: raw"
            )


class _FilledMask(PixelField):
    def __init__(self, name: str, field: Field, program: Program, twins: Twins | None) -> None:
        super().__init__(name, field, program, False, twins)
        for row, fill in mask_fills(program).items():
            self.colours[row] = fill
        self._fills[...] = _in_each_dtype(self.colours)


class DatasetReader(FieldReader):
    """`returned` has the fields with the normalizations to apply."""

    def __init__(
        self, store: Store, rows: Rows, returned: Mapping[str, Field], grid: str | None = None,
        clip: int = 1,
    ) -> None:  # fmt: skip
        super().__init__(store, rows, grid, clip)
        self._returned = returned

    def scaling(self, name: str, joined: bool = True) -> Scaling | None:
        """Without `joined`, it is the one to undo."""
        field = self._returned[name]
        if joined and field.normalize != self.fields[name].normalize:
            return fixed_scaling(field)
        return super().scaling(name, joined)
