"""`packer report`: one HTML page about a pack."""
