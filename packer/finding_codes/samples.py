"""Findings about the samples of a whole pack."""

from packer.finding_codes.levels import note, warning

CODES = {
    "blank": note("pictures of one colour", "kept"),
    "duplicate": note("samples with the same pixels as an earlier one", "kept"),
    "label_conflict": warning("pictures that also stand under another label", "kept"),
    "class_empty": note("classes with no sample", "they keep their labels"),
    "class_rare": note("classes with under five samples or instances", "kept"),
    "pair_identical": warning("samples with two identical members", "kept"),
    "pair_scaled": note("pairs with one member a whole multiple of the other's size", "kept"),
    "pair_unequal": warning("pairs whose members differ in size", "kept"),
    "leak": warning("samples that the like pack holds too", "kept"),
    "mask_empty": warning("masks with no pixel at the stored size", "kept"),
}
