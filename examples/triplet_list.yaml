# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: triplets
  root: data/triplets
  table: data/triplets.csv
normalize: log1p
