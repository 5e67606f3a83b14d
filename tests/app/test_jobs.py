import threading

import pytest

from workbench.app.jobs import BackgroundValue, JobRunner, JobScope, allow_interruption
from workbench.utils import progress


def block_until_cancelled(started):
    started.set()
    while True:
        progress.check_cancelled()
        threading.Event().wait(0.001)


def test_work_runs_in_a_thread_and_its_result_arrives_on_the_main_thread():
    jobs, threads = JobRunner(), []
    jobs.submit(
        "a", threading.current_thread, lambda t: threads.extend([t, threading.current_thread()])
    )
    jobs.wait_until_idle()
    assert threads[0] is not threads[1] is threading.main_thread()


def test_a_replaced_job_is_cancelled_and_its_late_result_is_dropped():
    jobs, results, started, released = JobRunner(), [], threading.Event(), threading.Event()
    jobs.submit("a", lambda: (started.set(), released.wait(), "old")[-1], results.append)
    started.wait()
    jobs.submit("a", lambda: "skipped", results.append)
    jobs.submit("a", lambda: "new", results.append)
    released.set()
    jobs.wait_until_idle()
    assert results == ["new"]


def test_cancelling_scopes_spares_writes():
    jobs, results, released = JobRunner(), [], threading.Event()
    for scope in JobScope:
        jobs.submit(scope.name, lambda s=scope: released.wait() and s, results.append, scope=scope)
    jobs.cancel_scopes(JobScope.DATASET, JobScope.SESSION)
    released.set()
    jobs.wait_until_idle()
    assert results == [JobScope.WRITE]


def test_an_interrupted_write_skips_only_its_interruptible_block():
    jobs, results, started = JobRunner(), [], threading.Event()

    def write():
        with allow_interruption():
            block_until_cancelled(started)
        progress.check_cancelled()
        return "written"

    jobs.submit("save", write, results.append, scope=JobScope.WRITE)
    started.wait()
    assert jobs.can_cancel
    jobs.interrupt_writes()
    jobs.wait_until_idle()
    assert results == ["written"]


def test_partial_results_are_built_only_when_the_last_one_was_handled():
    jobs, built, shown, finished = JobRunner(), [], [], threading.Event()

    def work(publish):
        for step in range(100):
            publish(lambda step=step: built.append(step) or step)
        finished.set()
        return "final"

    jobs.submit("a", work, shown.append, on_partial=shown.append)
    finished.wait()
    jobs.wait_until_idle()
    assert (built, shown) == ([0], [0, "final"])


def test_a_background_value_is_computed_once_and_a_failure_is_not_repeated():
    jobs, arguments, errors = JobRunner(), [], []
    jobs.failed.connect(errors.append)
    value = BackgroundValue(jobs, "inverse", lambda x: arguments.append(x) or 1 / x)
    for argument, expected in ((4, 0.25), (0, None)):
        value.request(argument)
        assert value.current is None
        jobs.wait_until_idle()
        value.request(argument)
        assert (value.current, value.latest, jobs.is_idle) == (expected, 0.25, True)
    assert arguments == [4, 0]
    assert [type(error) for error in errors] == [type(value.error)] == [ZeroDivisionError]


@pytest.mark.parametrize("waits", [False, True])
def test_a_cancelled_value_restarts_only_after_resume(waits):
    jobs = JobRunner()
    value = BackgroundValue(jobs, "double", lambda x: 2 * x)
    value.request(1)
    value.request(2, waits=waits)
    jobs.cancel("double")
    value.suspend()
    value.request(2, waits=waits)
    jobs.wait_until_idle()
    assert (value.is_stopped, value.latest) == (True, None)
    value.resume()
    value.request(2)
    jobs.wait_until_idle()
    assert (value.is_stopped, value.current) == (False, 4)


def test_a_waiting_request_follows_the_running_job_and_a_suspended_one_restarts():
    jobs, results = JobRunner(), []
    value = BackgroundValue(jobs, "double", lambda x: 2 * x, lambda: results.append(value.latest))
    for argument in (1, 2, 3):
        value.request(argument, waits=True)
    jobs.wait_until_idle()
    value.request(4)
    value.suspend()
    jobs.wait_until_idle()
    assert results == [2, 6]
    value.request(4)
    jobs.wait_until_idle()
    assert value.current == 8


def test_shutting_down_cancels_and_joins():
    jobs, started = JobRunner(), threading.Event()
    jobs.submit("a", lambda: block_until_cancelled(started), print)
    started.wait()
    assert jobs.shut_down(60)
