# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: folder
  root: data/superresolution
normalize: {mean: 0.5, std: 0.5}
