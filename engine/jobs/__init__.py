"""Every job, declared with the standard library only, so that QGIS can list them."""

from . import evaluate, landslides

JOBS = {job.name: job for job in (landslides.MAP, landslides.ADAPT, landslides.TRAIN, evaluate.EVALUATE)}
