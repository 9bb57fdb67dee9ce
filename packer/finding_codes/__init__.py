"""Every kind of finding: its level, what was found, and what the build does about it."""

from packer.finding_codes import annotations, classes, files, pictures, rebuilds, samples, values

# A manifest lists its findings in this order and with these words, so they are part of a pack id.
CODES = (
    files.CODES | pictures.CODES | values.CODES | classes.CODES | annotations.CODES | samples.CODES
) | rebuilds.CODES
