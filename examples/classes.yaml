# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: folder
  root: data/classes
resize: {short_side: 224}
normalize: imagenet
