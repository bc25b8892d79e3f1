"""An RQ job class that resolves function names in an allow-list instead of importing them."""

from collections.abc import Callable, Mapping

from rq.job import Job

JobFunction = Callable[..., None]


class UnknownJobError(Exception):
    """The function name of a job is not in the allow-list."""


def build_job_class(functions: Mapping[str, JobFunction]) -> type[Job]:
    """Return a job class that runs only `functions`, and no stored callback or webhook."""

    class AllowListedJob(Job):
        @property
        def func(self) -> JobFunction:
            if function := functions.get(self.func_name or ""):
                return function
            raise UnknownJobError(f"Job {self.id} names a function that has no handler")

        @property
        def success_callback(self) -> None:
            return None

        @property
        def failure_callback(self) -> None:
            return None

        def send_webhooks(self, status: str, *, exc_string: str | None = None) -> None:
            pass

    return AllowListedJob
