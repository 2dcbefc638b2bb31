"""Every job, declared with the standard library only, so that QGIS can list them."""

from . import damage, evaluate, landslides

JOBS = {
    job.name: job
    for job in (
        *(landslides.MAP, landslides.ADAPT, landslides.TRAIN),
        *(damage.ASSESS, damage.UBDD, damage.TRAIN, damage.DOWNLOAD),
        evaluate.EVALUATE,
    )
}
