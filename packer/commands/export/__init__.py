"""`packer export`: a pack as ordinary files again."""
