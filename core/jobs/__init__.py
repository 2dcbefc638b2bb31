"""Every job, declared with the standard library only, so that QGIS can list them. Each module here is searched."""

import pkgutil

from ..options import Job

# Not by importlib: when QGIS reloads a plugin, it forgets only the modules that came through `__import__`.
_MODULES = [__import__(f"{__name__}.{each.name}", fromlist=["*"]) for each in pkgutil.iter_modules(__path__)]
WORKER_JOBS = {job.name: job for module in _MODULES for job in vars(module).values() if isinstance(job, Job)}
# A job with no command serves a panel, and is not in the toolbox either.
JOBS = {name: job for name, job in WORKER_JOBS.items() if job.command}
