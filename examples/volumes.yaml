# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: volumes
  root: data/volumes
  members: {image: "imagesTr/{case}.nii.gz", mask: "labelsTr/{case}.nii.gz"}
fields:
  mask: {kind: mask, classes: [background, ball, core]}
spacing: [1.5, 1.5, 1.5]
normalize: {zscore: foreground, percentiles: [0.5, 99.5]}
