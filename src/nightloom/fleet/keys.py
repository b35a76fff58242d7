"""Where runs and deployed jobs live in the store."""

from nightloom.names import checked_name

RUNS = "runs"
JOBS = "jobs"


class RunKeys:
    def __init__(self, run: str) -> None:
        self.folder = f"{RUNS}/{checked_name(run, 'run')}"
        self.record = f"{self.folder}/run.json"
        self.spend = f"{self.folder}/spend"
        self.stop = f"{self.folder}/stop"
        self.throttle = f"{self.folder}/throttle"

    def receipt(self, session: str) -> str:
        return f"{self.folder}/receipts/{session}.json"


def job_folder(name: str) -> str:
    return f"{JOBS}/{checked_name(name, 'job')}"
