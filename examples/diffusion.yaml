source:
  type: table
  table: data/captions/metadata.jsonl
normalize: {mean: 0.5, std: 0.5}
