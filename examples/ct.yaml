# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: pairs
  root: data/ct
  members:
    low: "{patient}/quarter/*.dcm"
    full: "{patient}/full/*.dcm"
  match: slice_position
normalize: minmax
