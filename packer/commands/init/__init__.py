"""`packer init`: recognises a data set's layout and writes a recipe for it."""
