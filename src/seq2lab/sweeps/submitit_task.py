"""What submitit runs on a node. It only waits for the job's process, so it does without importing torch."""

import signal

import submitit

from seq2lab.sweeps.job_command import SweepJob, why_it_failed

_TIMED_OUT = "It reached its time limit. Raise hydra.launcher.timeout_min or .max_num_timeout."


class Task(submitit.helpers.Checkpointable):
    """Runs a job's command. At the warning of the time limit, the job saves before submitit requeues it.

    A failure is noted in the job's folder, so that the sweep need not unpickle submitit's files.
    """

    def __call__(self, job: SweepJob) -> int:
        where = submitit.JobEnvironment()
        if where.global_rank and where.cluster == "local":  # without srun, rank 0 starts the others
            return 0
        warning, heard = getattr(signal, f"SIG{where.USR_SIG}"), []
        requeue = signal.signal(warning, signal.SIG_IGN)  # the job inherits this; SLURM warns every process
        with job.folder.failure_noted():
            process = job.start(to_log=True)

        def stop(number: int, _: object) -> None:
            heard.append(number)
            process.terminate()

        signal.signal(warning, stop)
        signal.signal(signal.SIGTERM, stop)
        code = process.wait()
        # Another rank must not exit with an error: srun could then kill rank 0 before it requeues.
        if heard and not where.global_rank and not job.folder.is_finished:
            if warning in heard and callable(requeue):
                try:
                    requeue(warning, None)
                except submitit.core.utils.UncompletedJobError:
                    job.folder.note_failure(_TIMED_OUT)
                    raise
            raise SystemExit(128 + signal.SIGTERM)  # with no result, so that a pre-empted job is waited for
        if not heard and (cause := why_it_failed(code)) and not job.folder.failure.exists():
            job.folder.note_failure(cause)
        return code
