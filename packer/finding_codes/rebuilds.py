"""Findings about what a rebuild takes over from the pack's earlier version."""

from packer.finding_codes.levels import note, stop, warning

CODES = {
    "labels_moved": stop(
        "classes whose labels would differ from those of the pack's earlier version",
        "numbered anew, so models trained on that version do not fit this one",
        "To keep their labels, number them in the source with `$key: $names`.",
    ),
    "added_lost": stop(
        "added columns that cannot be kept",
        "those values are dropped",
        "If files are damaged, `packer copy` a whole copy of the pack over it first.",
        "If the recipe has changed, give it another pack, as with `output: new.pack`.",
    ),
    "added_dropped": note(
        "samples that left the pack, with their values in added columns",
        "the earlier version has them until packer clean",
    ),
    "added_gaps": warning(
        "new samples or instances with no value in an added column",
        "a gap is NaN or empty, or -100 for a label; fill them with add_columns",
    ),
    "added_from_source": note(
        "new samples or instances in a column that add_columns has replaced",
        "they have the source's values",
    ),
}

# They stay out of the manifest, whose id must not depend on the versions before it.
OF_ONE_BUILD = ("labels_moved", "added_lost", "added_dropped")
