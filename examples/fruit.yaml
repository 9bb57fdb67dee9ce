# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: folder
  root: data/fruit
resize: {short_side: 224}
normalize: imagenet
