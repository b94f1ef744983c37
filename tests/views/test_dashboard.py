import base64
import csv
import io
import json
import shutil
import socket
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import optuna
import optuna_dashboard
import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import expect
from postgres import Postgres
from views.support import MARKUP, add, bars, fetch, serving, serving_here

from mnistsearch.cli import cli
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Delivery, Result
from mnistsearch.store import Store
from mnistsearch.store.optuna_tables import Record
from mnistsearch.views.dashboard.app import WRAPPERS
from searchspace import Architecture, Recipe

NAME = f"数字, {MARKUP}"
#: Trials 0 to 3 have the first of two choices, or the second. None has both.
CHOICES = [{"1.kernel": 3}, {"1.kernel": 5}, {"2.kernel": 3}, {"2.kernel": 5}]


@pytest.fixture(scope="module")
def store(tmp_path_factory, model):
    store = Store(f"sqlite:///{tmp_path_factory.mktemp('dashboard')}/studies.db")
    study = store.create(Settings.of(budget=5000, name=NAME), bars())
    sampled = {
        "conv2 gap": 0.75,
        "conv6 maxpool sep11 gap": 0.9,
        "conv32 gap": 0.8,
        "conv3 gap": 0.4,
    }
    with study.writing() as transaction:
        for (text, accuracy), choices in zip(sampled.items(), CHOICES, strict=True):
            candidate = Candidate(Architecture.parse(text), Recipe(), 0)
            [number] = transaction.add(
                [candidate], [Record(0, params=choices | {"size": 0.5, "head": "gap"})]
            )
            result = Result(Recipe(epochs=5), accuracy, 1 - accuracy)
            transaction.complete(transaction.row(number), Delivery(candidate, result, model))
    add(study, "conv2 flatten", 0.95, model, origin="experiment", label="=1+1", parent=1)
    study.enqueue([Candidate(Architecture.parse("gru4"), Recipe(), 0, "experiment", MARKUP)] * 2)
    with study.writing() as transaction:
        for number in 5, 6:
            transaction.start(transaction.row(number), "lease", "lab-3", "gpu:1")
        transaction.end(transaction.row(5), "failed", MARKUP)
    study.stop("the disk is full")
    return store


@pytest.fixture(scope="module")
def address(store):
    with serving_here(store) as address:
        yield address


@pytest.fixture
def errors(tab):
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("response", lambda answer: answer.status < 400 or errors.append(answer.url))
    return errors


def fits(tab):
    """Whether the page and each of our panels are within the window, and hold no user's markup."""
    return tab.evaluate("""() => !document.getElementById("injected")
        && [document.documentElement, ...document.querySelectorAll(".mnistsearch")].every(
            each => each.getBoundingClientRect().left + each.scrollWidth <= innerWidth + 1)""")


def test_from_the_list_to_a_model_on_a_phone(tab, errors, address, model):
    tab.set_viewport_size({"width": 360, "height": 800})
    tab.emulate_media(color_scheme="dark")
    tab.goto(address)
    link = tab.get_by_role("link").filter(has_text=NAME)
    expect(link).to_contain_text("Stopped By a fault: the disk is full.")
    for name in "Create", "delete study", "rename study":
        expect(tab.get_by_role("button", name=name)).to_have_count(0)
    assert fits(tab)

    link.click()
    chart = tab.locator(".front .chart:visible")
    expect(chart.locator(".limit")).to_have_text("budget 5,000")
    expect(chart.locator(".point")).to_have_count(4)
    expect(tab.get_by_text("Not drawn: 1 below 74%.").first).to_be_visible()
    labels = tab.locator("#graph-hyperparameter-importances .ytick")
    expect(labels).to_have_count(2)
    assert set(labels.all_text_contents()) == {"1.kernel", "2.kernel"}
    assert fits(tab)

    chart.locator('a[href$="numbers=4"] circle').click()
    panel = tab.locator("main .mnistsearch:visible")
    expect(panel.locator(".command")).to_contain_text("mnistsearch export '数字, <img")
    expect(panel.locator(".command")).to_contain_text(
        "--trial 4 --as c --out trial-4 --storage sqlite:"
    )
    expect(panel.locator(".lineage li")).to_contain_text(["trial 1", "trial 4"])
    expect(panel.locator(".layers tbody td").nth(2)).to_have_text("20")
    curve = panel.locator('[data-series="validation"]')
    expect(curve.locator(".point")).to_have_count(5)
    expect(curve).to_have_css("stroke", "rgb(255, 255, 255)")
    with tab.expect_download() as download:
        panel.get_by_text("Download the model").click()
    assert download.value.path().read_bytes() == model
    assert download.value.suggested_filename.startswith("数字, ")
    assert fits(tab)

    tab.evaluate(
        "history.pushState({}, '', '?numbers=3,5,6'); dispatchEvent(new Event('popstate'))"
    )
    expect(panel).to_contain_text(
        ["model was dropped", f"Failed: {MARKUP}", "Device: gpu:1 on lab-3"]
    )
    expect(tab.get_by_role("button", name="Fail Trial")).to_have_count(0)
    expect(tab.get_by_role("main")).to_contain_text("GMT+0900")
    assert fits(tab)

    tab.locator('a[href$="/analytics"]').click()
    expect(tab.locator("#graph-contour g.contour")).to_have_count(1)
    assert fits(tab)

    tab.locator('a[href$="/smartSelection"]').click()
    expect(tab.locator("thead th:visible").nth(4)).to_have_text("architecture")
    heads = [
        text.strip().splitlines()[0] for text in tab.locator("thead th:visible").all_inner_texts()
    ]
    assert heads[2:4] == ["parameters", "validation accuracy"] and len(heads) <= 11
    assert fits(tab)
    with tab.expect_download() as download:
        tab.get_by_text("Download CSV File").click()
    assert download.value.suggested_filename.startswith("数字, ")
    assert not errors


def test_pages_follow_a_store_that_fills_and_is_replaced(tab, tmp_path):
    def store_at(name):
        return Store(f"sqlite:///{tmp_path}/{name}.db")

    def after_the_next_poll(locator, text):
        tab.evaluate("void poll()")
        expect(locator).to_contain_text(text)

    with serving_here(store := store_at("shown")) as address:
        tab.goto(address)
        main = tab.get_by_role("main")
        expect(main).to_contain_text("There is no study yet.")
        store.create(Settings.of(budget=100, name="first"), bars())
        after_the_next_poll(tab.get_by_role("link").filter(has_text="first"), "Running")
        tab.get_by_role("link").filter(has_text="first").click()
        expect(main).to_contain_text("There is no front")

        tab.locator('a[href$="/smartSelection"]').click()
        expect(tab.get_by_text("This page cannot be drawn")).to_be_visible()
        tab.evaluate("history.pushState({}, '', '/dashboard/studies/1/trials')")

        store.location.file.unlink()
        status, text = fetch(f"{address}/api/studies")
        assert (status, store.location.file.exists()) == (503, False)
        assert "No such file" in json.loads(text)["reason"]
        with store_at("other") as other:
            add(other.create(Settings.of(budget=100, name="second"), bars()), "conv3 gap", 0.9)
        other.location.file.replace(store.location.file)
        after_the_next_poll(main, "conv3 gap")


def test_a_backup_copied_over_the_store_is_noticed(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/studies.db")
    add(study := store.create(Settings.of(budget=100), bars()), "conv2 gap", 0.5)
    shutil.copy(store.location.file, tmp_path / "backup")
    add(study, "conv3 gap", 0.9)
    with serving_here(store) as address:

        def token():
            return json.loads(fetch(f"{address}/panels/edition")[1])["token"]

        before = token(), fetch(f"{address}/api/studies/1")[1]
        shutil.copyfile(tmp_path / "backup", store.location.file)
        assert token() != before[0]
        add(study, "conv4 gap", 0.9)
        after = fetch(f"{address}/api/studies/1")[1]
    assert "conv3" in before[1] and "conv3" not in after and "conv4" in after


def test_the_model_answers_a_drawing_and_a_file(tab, address, tmp_path):
    tab.goto(f"{address}/try/1/4")
    answer, label = tab.locator("#answer"), tab.locator("#label")
    example = tab.get_by_alt_text("a", exact=True)
    example.click()
    expect(tab.locator("#seen")).to_have_attribute("src", example.get_attribute("src"))
    expect(label).to_have_text("a")
    expect(answer.locator(".images img")).to_have_count(2)

    box = tab.locator("canvas").bounding_box()
    row = box["y"] + box["height"] * 5.5 / 12
    tab.mouse.move(box["x"] + 1, row)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] - 1, row)
    tab.mouse.up()
    expect(answer.locator(".chances th").first).to_have_text("b")
    expect(tab.locator("#seen")).to_have_js_property("naturalWidth", 12)

    Image.new("L", (40, 30), 30).save(blank := tmp_path / "blank.png")
    tab.locator("input").set_input_files(blank)
    expect(label).to_have_text("Unknown")
    tab.locator("input").set_input_files(Path(__file__))
    expect(answer).to_contain_text("Error: the picture is")
    tab.set_viewport_size({"width": 320, "height": 800})
    assert fits(tab)
    assert fetch(f"{address}/try/1/4", "POST", blank.read_bytes())[0] == 404
    assert fetch(f"{address}/try/1/3")[0] == 404


def test_the_page_gets_only_new_trials_with_times_in_utc(address):
    detail = json.loads(fetch(f"{address}/api/studies/1?after=5")[1])
    assert [trial["state"] for trial in detail["trials"]] == ["Fail", "Running"]
    started = datetime.fromisoformat(detail["trials"][0]["datetime_start"])
    assert 0 <= (datetime.now(UTC) - started).total_seconds() < 1800
    assert [each["name"] for each in detail["union_search_space"]] == [
        "1.kernel",
        "2.kernel",
        "size",
    ]


def test_it_changes_nothing(store, address):
    before = store.location.file.read_bytes()
    assert fetch(f"{address}/api/studies/1")[0] == 200
    assert fetch(f"{address}/api/studies/1", "DELETE")[0] == 405
    assert fetch(f"{address}/api/studies/1/rename", "POST")[0] == 405
    assert store.location.file.read_bytes() == before


def test_it_refuses_a_foreign_host(address):
    assert fetch(f"{address}/api/studies", Host="foreign.example")[0] == 403


def test_the_page_can_be_reloaded(address):
    later = {"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00 GMT"}
    status, page = fetch(f"{address}/dashboard", **later)
    assert status == 200
    assert "dashboard.js" in page and "<script defer" not in page
    assert fetch(f"{address}/dashboard", "HEAD") == (200, "")


def test_the_csv_holds_no_formula(address):
    rows = list(csv.DictReader(io.StringIO(fetch(f"{address}/csv/1")[1])))
    assert [row["UserAttribute experiment"] for row in rows] == [*[""] * 4, "'=1+1", MARKUP, MARKUP]
    assert float(rows[4]["validation accuracy"]) == 0.95


def test_it_follows_a_database_from_empty_through_an_outage(tmp_path):
    np.savez(data := tmp_path / "bars.npz", x=bars().train.images, y=bars().train.labels)
    login = {"Authorization": "Basic " + base64.b64encode(b":open sesame").decode()}
    with (
        Postgres() as server,
        serving(server.url(), MNISTSEARCH_DASHBOARD_PASSWORD="open sesame") as (process, address),
    ):

        def api(path=""):
            status, text = fetch(f"{address}/api/studies{path}", **login)
            assert server.password not in text
            return status, json.loads(text)

        assert fetch(f"{address}/api/studies")[0] == 401
        assert api() == (200, {"study_summaries": []})

        study = Store(server.url()).create(Settings.of(budget=100), bars())
        assert api("/1")[1]["trials"] == []
        hint = CliRunner().invoke(
            cli, ["study", "create", "--budget=100", "--dataset", data, "--storage", server.url()]
        )
        assert f"dashboard  {address}\n" in hint.stdout
        add(study, "conv2 gap", 1.0)
        add(study, "conv3 gap", 0.5)
        detail = api("/1")[1]
        assert detail["objective_names"] == ["parameters", "validation accuracy"]
        assert [trial["values"] for trial in detail["best_trials"]] == [[29, 1.0]]
        assert api("/1/param_importances")[0] == 200

        server.stop()
        for status, answer in api(), api("/1"):
            assert status == 503
            assert "does not answer" in answer["reason"]
        server.start()
        study.delete()
        assert api("/1")[0] == 404

        process.terminate()
        assert process.communicate()[1] == "Interrupted.\n"
        assert process.returncode == 130
        assert not list(tmp_path.glob("config/**/*.json"))


def test_it_will_not_listen_beyond_loopback_without_a_password(store):
    arguments = ["dashboard", "--host=0.0.0.0", "--port=0", f"--storage={store}"]
    done = CliRunner().invoke(cli, arguments, env={"MNISTSEARCH_DASHBOARD_PASSWORD": None})
    assert done.exit_code == 2
    assert "MNISTSEARCH_DASHBOARD_PASSWORD" in done.stderr


def test_a_port_in_use_is_one_line(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = CliRunner().invoke(cli, ["dashboard", f"--port={port}", f"--storage={store}"])
    assert done.exit_code == 1
    [line] = done.stderr.splitlines()
    assert f"port {port}: Address already in use. Give another --port" in line


def test_it_shows_other_programs_studies_and_trials_and_forgets_a_deleted_study(tmp_path):
    store = Store(url := f"sqlite:///{tmp_path}/studies.db")
    optuna.create_study(study_name="theirs", storage=url).optimize(lambda trial: 1, 1)
    add(study := store.create(Settings.of(budget=100), bars()), "conv2 gap", 0.5)
    optuna.load_study(study_name=study.name, storage=url).ask()
    with serving_here(store) as address:

        def architectures(study_id):
            trials = json.loads(fetch(f"{address}/api/studies/{study_id}")[1])["trials"]
            attrs = ({each["key"]: each["value"] for each in t["user_attrs"]} for t in trials)
            return [each.get("architecture") for each in attrs]

        assert (architectures(1), architectures(2)) == ([None], ["conv2 gap", None])
        study.delete()
        add(again := store.create(Settings.of(budget=100), bars()), "conv3 gap", 0.5)
        assert architectures(again.id) == ["conv3 gap"]


def test_every_route_that_we_add_to_is_still_optuna_dashboards():
    stock = optuna_dashboard.wsgi(optuna.storages.InMemoryStorage())
    assert set(WRAPPERS) <= {route.rule for route in stock.routes if route.method == "GET"}
