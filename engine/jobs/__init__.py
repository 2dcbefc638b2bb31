"""Every job, declared with the standard library only, so that QGIS can list them."""

from . import landslides

JOBS = {job.name: job for job in (landslides.MAP,)}
