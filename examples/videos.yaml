source:
  type: videos
  root: data/videos
  fps: 8
resize: {short_side: 128}
storage: compact
normalize: imagenet
