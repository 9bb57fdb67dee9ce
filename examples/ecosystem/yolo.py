"""Ultralytics' detection trainer, from scratch. First: packer build examples/coco.yaml"""

from pathlib import Path

from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer

import reader

dataset = reader.Dataset(Path(__file__).parent.parent / "coco.pack")
train, validation = reader.split(dataset, [0.8, 0.2])
trainer = reader.ultralytics_trainer(DetectionTrainer, train, validation)

model = YOLO("yolo11n.yaml")
model.train(trainer=trainer, imgsz=96, epochs=12, close_mosaic=3, batch=8, nbs=8, plots=False)
