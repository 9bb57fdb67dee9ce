"""`packer duplicates`: pictures that look the same after being saved again or resized."""
