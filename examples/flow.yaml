# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: pairs
  root: data/flow
  members: {first: "{n}_img1.png", second: "{n}_img2.png", flow: "{n}_flow.flo"}
fields:
  flow: {kind: flow}
normalize: unit
