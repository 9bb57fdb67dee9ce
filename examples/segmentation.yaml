# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: pairs
  root: data/segmentation
  members: {image: images, mask: masks}
fields:
  mask: {kind: mask, classes: [background, triangle, square, hexagon]}
normalize: imagenet
