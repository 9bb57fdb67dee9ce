# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: folder
  root: data/triplets
normalize: log1p
