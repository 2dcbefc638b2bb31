"""Every job, declared with the standard library only, so that QGIS can list them. Each module here is searched."""

import importlib
import pkgutil

from ..options import Job

_MODULES = [importlib.import_module(f".{each.name}", __name__) for each in pkgutil.iter_modules(__path__)]
JOBS = {job.name: job for module in _MODULES for job in vars(module).values() if isinstance(job, Job)}
