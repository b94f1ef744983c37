"""What can go wrong around workers, with real processes and a real Postgres."""

import os
import resource
import signal
import time

import psutil
import pytest
from postgres import Postgres, execute
from service.rig import create, experiment, gone, invoke, wait_for

from mnistsearch.store import Store, schema, transaction

SEARCH = "search", "--budget", 500, "--dataset", "tiny.npz", "--sampler", "random"


@pytest.fixture
def shared(postgres_url):
    with Store(postgres_url) as store:
        yield store


def states(study):
    return [trial.state for trial in study.history()]


def wait_until_finished(study):
    wait_for(lambda: study.status().state == "finished")


def test_sixteen_workers_start_on_an_empty_database_and_make_exactly_n_trials(rig, postgres_url):
    workers = [rig.worker(postgres_url) for _ in range(16)]
    wait_for(lambda: all("Serving" in w.log.read_text() or w.poll() for w in workers))
    with Store(postgres_url) as store:
        study = create(store, budget=2000, trials=60)
        while study.status().state != "finished":
            # In one snapshot of the store, every front point has its model.
            with store.database.reading() as connection:
                assert not connection.exec_driver_sql(
                    "SELECT number FROM mnistsearch_queue WHERE on_front "
                    "EXCEPT SELECT number FROM mnistsearch_trial_models"
                ).all()
            assert [worker.poll() for worker in workers] == [None] * 16
            time.sleep(0.05)
        assert states(study) == ["complete"] * 60
        runs = {(t.candidate.architecture, t.candidate.recipe) for t in study.history()}
        assert len(runs) == 60
        assert len(rig.calls()) == 60
        assert len({call["pid"] for call in rig.calls()}) > 1


def test_a_killed_workers_trial_is_retried_by_another(rig, postgres_url, shared):
    study = create(shared, budget=500, trials=4)
    rig.set("hold")
    victim = rig.worker(postgres_url)
    [call] = rig.wait_for_calls(1)
    trainer = psutil.Process(call["pid"])
    victim.kill()
    wait_for(lambda: gone(trainer))
    rig.clear("hold")

    rig.finish(rig.worker(postgres_url, "--until-idle", grace=3))
    first, *rest = study.history()
    assert (first.state, "stopped answering" in first.reason) == ("failed", True)
    assert [trial.state for trial in rest] == ["complete"] * 4
    assert (rest[-1].candidate, rest[-1].choices) == (first.candidate, first.choices)


@pytest.mark.parametrize("fault", ["die", "raise"])
def test_a_candidate_that_kills_its_process_is_tried_a_bounded_number_of_times(
    rig, postgres_url, shared, fault
):
    study = create(shared, experiments=[experiment(3)])
    rig.set(fault, 0)
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    attempts = [trial for trial in study.history() if trial.candidate.seed == 0]
    assert [t.state for t in attempts] == ["failed"] * (transaction.ATTEMPTS - 1) + ["pruned"]
    assert ("killed" if fault == "die" else "the back end is broken") in attempts[-1].reason
    assert (study.status().state, study.status().trials["complete"]) == ("finished", 2)


def test_a_fault_that_hits_every_trial_stops_the_worker_and_burns_none(rig, postgres_url, shared):
    study = create(shared, budget=500, trials=5)
    rig.set("raise")
    log = rig.finish(rig.worker(postgres_url), status=1)
    assert "the back end is broken" in log.splitlines()[-1]
    assert "Traceback" not in log
    assert study.status().sampled == 0
    rig.clear("raise")
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    assert study.status().trials["complete"] == 5


def test_a_diverging_candidate_costs_one_trial(rig, postgres_url, shared):
    study = create(shared, experiments=[experiment(3)])
    rig.set("diverge", 1)
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    assert states(study) == ["complete", "pruned", "complete"]
    assert study.trial(1).reason == "training diverged"


def test_sigterm_to_the_whole_group_hands_the_trials_back_at_once(rig, postgres_url, shared):
    study = create(shared, budget=500, trials=3)
    rig.set("hold")
    worker = rig.start("worker", "--workers", 2, url=postgres_url, start_new_session=True)
    rig.wait_for_calls(2)
    os.killpg(worker.pid, signal.SIGTERM)
    rig.finish(worker, status=130)
    assert states(study) == ["waiting", "waiting"]
    assert study.status().workers == 0
    rig.clear("hold")
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    assert states(study) == ["complete"] * 3


def test_a_killed_search_leaves_no_orphans_and_resumes(rig, url):
    rig.set("hold")
    search = rig.start(*SEARCH, "--trials", 5, "--workers", 2, url=url)
    rig.wait_for_calls(2)
    children = psutil.Process(search.pid).children(recursive=True)
    search.kill()
    wait_for(lambda: len(children) == 2 and all(map(gone, children)))
    rig.clear("hold")
    rig.finish(rig.start("search", "--resume", url=url, environment={"GRACE": "3"}))
    with Store(url) as store:
        assert sorted(states(store.study())) == ["complete"] * 5 + ["failed"] * 2


def test_ctrl_c_stops_a_search_and_keeps_what_is_done(rig):
    def listen():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    search = rig.start(*SEARCH, start_new_session=True, preexec_fn=listen)
    rig.wait_for_calls(2 * os.cpu_count() + 1)
    os.killpg(search.pid, signal.SIGINT)
    log = rig.finish(search, status=130)
    study = Store().study()
    assert study.status().state == "stopped"
    assert set(states(study)) <= {"complete", "waiting"}
    assert str(study.front()[-1].candidate.architecture) in log
    assert "search --resume" in log
    assert "Traceback" not in log


@pytest.mark.parametrize(("mode", "away"), [("fast", 0), ("immediate", 7)])
def test_an_outage_fails_no_healthy_trial_and_loses_no_finished_one(rig, mode, away):
    with Postgres() as server, Store(server.url()) as store:
        study = create(store, budget=500, trials=6)
        rig.set("hold")
        workers = [rig.worker(server.url(), "--until-idle", grace=5) for _ in range(2)]
        rig.wait_for_calls(2)
        server.stop(mode)
        rig.clear("hold")
        rig.wait_for_calls(2, "done")
        wait_for(lambda: all("Waiting" in worker.log.read_text() for worker in workers))
        time.sleep(away)
        # One worker comes back first, and finds the other's heartbeat older than the grace.
        workers[1].send_signal(signal.SIGSTOP)
        server.start()
        wait_for(lambda: "answers again" in workers[0].log.read_text())
        time.sleep(0.5)
        workers[1].send_signal(signal.SIGCONT)
        logs = [rig.finish(worker) for worker in workers]
        assert states(study) == ["complete"] * 6
        assert len(rig.calls()) == 6
        assert server.password not in "".join(logs)


def test_stop_resume_delete_and_reuse_a_name_while_workers_run(rig, postgres_url, shared):
    study = create(shared, name="same", budget=500, trials=4)
    rig.set("hold")
    worker = rig.worker(postgres_url, workers=2)
    rig.wait_for_calls(2)
    study.stop()
    rig.clear("hold")
    wait_for(lambda: states(study) == ["complete"] * 2)
    time.sleep(1)
    assert (study.status().state, len(rig.calls())) == ("stopped", 2)

    rig.set("hold")
    study.resume(trials=1)
    trainers = [psutil.Process(call["pid"]) for call in rig.wait_for_calls(4)[2:]]
    study.delete()
    again = create(shared, name="same", budget=200, trials=3)
    wait_for(lambda: all(map(gone, trainers)))
    rig.clear("hold")
    wait_until_finished(again)
    assert states(again) == ["complete"] * 3
    assert max(trial.params for trial in again.history()) <= 200
    assert worker.poll() is None


def test_two_studies_share_the_workers_fairly(rig, postgres_url, shared):
    studies = [create(shared, experiments=[experiment([*range(n, n + 6)])]) for n in (0, 100)]
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    assert [call["seed"] >= 100 for call in rig.calls()] == [False, True] * 6

    studies = [create(shared, budget=500, trials=9) for _ in range(2)]
    rig.set("hold")
    rig.worker(postgres_url, workers=4)
    rig.wait_for_calls(12 + 4)
    assert [study.status().trials["running"] for study in studies] == [2, 2]


def test_time_in_the_queue_does_not_count(rig, postgres_url, shared):
    study = create(shared, budget=5000, minutes=1 / 60)
    time.sleep(1.5)
    assert (study.status().state, study.status().minutes) == ("running", 0)
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    assert rig.calls()[0]["seconds_left"] > 0
    assert study.status().state == "finished"
    assert study.status().minutes >= 0.9 / 60


def test_a_full_disk_is_one_error_and_earlier_results_stay(rig):
    with Store() as store:
        study = create(store, budget=5000, trials=1000)
        limit = store.location.file.stat().st_size + 60_000
        (rig.folder / "calls").symlink_to(os.devnull)

        def fill():
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        log = rig.finish(rig.start("worker", "--workers", 1, preexec_fn=fill), status=1)
        assert "free some disk space" in log.splitlines()[-1]
        assert log.count("Error") == 1
        assert study.front()
        assert all(float(study.model(t.number)) == t.result.val_accuracy for t in study.front())


def test_a_full_postgres_is_one_error_and_earlier_results_stay(rig, postgres_url, shared):
    study = create(shared, experiments=[experiment(4)])
    execute(
        postgres_url,
        """CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
           CREATE TRIGGER fill BEFORE INSERT ON mnistsearch_trial_models
           FOR EACH ROW WHEN (NEW.number = 2) EXECUTE FUNCTION fill()""",
    )
    log = rig.finish(rig.worker(postgres_url), status=1)
    assert "No space left on device" in log.splitlines()[-1]
    assert states(study) == ["complete", "complete", "waiting", "waiting"]


def test_no_log_or_process_list_shows_the_password(rig, postgres, postgres_url, shared):
    create(shared, budget=500, trials=1)
    rig.set("hold")
    worker = rig.start("worker", "--storage", postgres_url, "--workers", 1)
    rig.wait_for_calls(1)
    parent = psutil.Process(worker.pid)
    [child] = parent.children()
    shown = [parent.cmdline(), child.cmdline(), child.environ(), worker.log.read_text()]
    for command in ["study", "show"], ["study", "list"], ["study", "show", "--format", "json"]:
        shown.append(invoke(*command, "--storage", postgres_url).output)
    assert postgres.password not in str(shown)


def test_a_hung_training_process_is_replaced_and_its_trial_queued_again(rig):
    study = create(Store(), experiments=[experiment(1)])
    rig.set("hold")
    worker = rig.start("worker", "--workers", 1, "--until-idle", environment={"HUNG": "3"})
    [call] = rig.wait_for_calls(1)
    os.kill(call["pid"], signal.SIGSTOP)
    rig.clear("hold")
    rig.finish(worker)
    assert states(study) == ["failed", "complete"]
    assert "hung" in study.trial(0).reason


def test_a_machines_own_fault_ends_its_search_and_not_the_study(rig, postgres_url, shared):
    rig.set("raise")
    rig.finish(rig.start(*SEARCH, "--trials", 5, "--workers", 1, url=postgres_url), status=1)
    assert shared.study().status().state == "running"
    rig.clear("raise")
    rig.finish(rig.worker(postgres_url, "--until-idle"))
    assert shared.study().status().trials["complete"] == 5


def test_a_flurry_of_ctrl_c_still_queues_the_trials_again(rig, url):
    def listen():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    rig.set("hold")
    search = rig.start(*SEARCH, "--workers", 3, url=url, preexec_fn=listen)
    rig.wait_for_calls(3)
    while search.poll() is None:
        search.send_signal(signal.SIGINT)
        time.sleep(0.002)
    with Store(url) as store:
        assert states(store.study()) == ["waiting"] * 3
        assert store.study().status().state == "stopped"


def test_a_worker_leaves_a_store_that_a_later_release_has_upgraded(rig, url, store):
    study = create(store, budget=500, trials=50)
    rig.set("hold")
    worker = rig.worker(url)
    rig.wait_for_calls(1)
    with store.database.writing() as connection:
        connection.execute(schema.version.update().values(version=99))
    assert "format 99" in rig.finish(worker, status=1).splitlines()[-1]
    with store.database.writing(any_format=True) as connection:
        connection.execute(schema.version.update().values(version=schema.FORMAT))
    assert study.status().state == "running"
