# yaml-language-server: $schema=../schemas/recipe.schema.json
source:
  type: coco
  annotations: data/coco/instances.json
  images: [data/coco/images_a, data/coco/images_b]
  crowd: drop
resize: [640, 800]
normalize: imagenet
