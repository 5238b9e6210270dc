"""What rank 0 logs when a job has ended well."""

from mapred.execution.job import Job
from mapred.metrics.log import log
from mapred.report.functions import slow_functions
from mapred.report.summary import summary


def log_summary(job: Job) -> None:
    """Tell of the job's steps, its slow functions and its rejects."""
    if job.comm.rank != 0:
        return
    for line in summary(job.history.series, job.counters.values):
        log.info("%s", line)
    for line in slow_functions(job.compiler.functions.values()):
        log.info("%s", line)
    count = job.rejects.count
    if count:
        ending = "s" if count > 1 else ""
        log.warning("set aside %s bad record%s; see %s", f"{count:,}", ending, job.rejects.path)
