import base64
import csv
import io
import json
import socket

import optuna
import optuna_dashboard
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from postgres import Postgres
from views.support import MARKUP, add, bars, fetch, serving

from mnistsearch.cli import cli
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate
from mnistsearch.store import Store
from mnistsearch.views.dashboard.app import ADDITIONS
from searchspace import Architecture, Recipe

FRONT = '[id="user-defined-plot:front"]'


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(f"sqlite:///{tmp_path_factory.mktemp('dashboard')}/studies.db")
    study = store.create(Settings.of(budget=5000, name=MARKUP), bars())
    add(study, "conv2 gap", 0.6)
    add(study, "conv6 maxpool sep11 gap", 0.9)
    add(study, "conv32 gap", 0.8)
    add(study, "flatten dense8", 0.95, origin="experiment", label="=1+1")
    study.enqueue([Candidate(Architecture.parse("gru4"), Recipe(), 0, "experiment", MARKUP)])
    return store


@pytest.fixture(scope="module")
def address(store):
    with serving(str(store)) as (_, address):
        yield address


def test_the_front_and_a_trial_in_a_browser(tab, address):
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("response", lambda answer: answer.status < 400 or errors.append(answer.url))

    tab.goto(address)
    link = tab.get_by_role("link").filter(has_text=MARKUP)
    expect(link).to_be_visible()
    for name in "Create", "delete study", "rename study":
        expect(tab.get_by_role("button", name=name)).to_have_count(0)
    assert tab.locator("#injected").count() == 0

    link.click()
    expect(tab.locator(f"{FRONT} .scatterlayer .point")).to_have_count(4)
    expect(tab.locator(FRONT)).to_be_in_viewport(ratio=1)
    expect(tab.get_by_role("banner")).to_contain_text(MARKUP)
    expect(tab.get_by_role("combobox").filter(has_text="validation accuracy")).to_have_count(1)
    scale, sizes = tab.locator(FRONT).evaluate(
        "plot => [plot.layout.xaxis.type, Object.fromEntries(plot.data.map(t => [t.name, t.x]))]"
    )
    assert scale == "log"
    assert sizes["convolutional front"] == [29, 227]
    assert sizes["MLP front"] == [1187]
    assert sizes["other trials"] == [419]
    assert tab.locator("#injected").count() == 0

    tab.goto(f"{address}/dashboard/studies/1/trials?numbers=1,4")
    expect(tab.get_by_role("heading", name="conv6 maxpool sep11 gap")).to_be_visible()
    cells = tab.get_by_role("row").filter(has_text="sep11").get_by_role("cell")
    expect(cells).to_have_text(["sep11", "3\u00d73\u00d711", "131", "1,080"])
    expect(tab.get_by_alt_text("Learning curves")).to_have_js_property("naturalWidth", 800)
    expect(tab.get_by_role("main")).to_contain_text(MARKUP)
    assert tab.locator("#injected").count() == 0
    assert not errors


def test_curves_are_drawn_from_the_stored_trial(address):
    status, picture = fetch(f"{address}/curves/1/1.svg")
    assert status == 200
    assert picture.count("<circle") == 15
    assert fetch(f"{address}/curves/1/99.svg")[0] == 404
    assert fetch(f"{address}/curves/99/1.svg")[0] == 404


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
    assert "user-defined-plot:front" in page
    assert fetch(f"{address}/dashboard", "HEAD") == (200, "")


def test_the_csv_holds_no_formula(address):
    rows = list(csv.DictReader(io.StringIO(fetch(f"{address}/csv/1")[1])))
    assert [row["UserAttribute experiment"] for row in rows] == ["", "", "", "'=1+1", MARKUP]
    assert float(rows[3]["validation accuracy"]) == 0.95


def test_it_follows_a_database_from_empty_through_an_outage():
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
        assert api("/1")[1]["plotly_graph_objects"] == []
        add(study, "conv2 gap", 1.0)
        add(study, "conv3 gap", 0.5)
        detail = api("/1")[1]
        assert detail["objective_names"] == ["parameters", "validation accuracy"]
        assert [plot["id"] for plot in detail["plotly_graph_objects"]] == ["front"]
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
    with serving(url) as (_, address):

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
    assert set(ADDITIONS) <= {route.rule for route in stock.routes if route.method == "GET"}
