"""optuna-dashboard on the store, with the front and each trial's details added as it is viewed."""

import contextlib
import csv
import functools
import io
import re
from collections.abc import Callable, Iterable
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import bottle
import optuna
import optuna_dashboard

from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.store import Store, Study
from mnistsearch.views import figures
from mnistsearch.views.dashboard.plotly import plotly_json
from mnistsearch.views.templating import render

View = Callable[..., Any]
#: The start of a cell that a spreadsheet would run.
FORMULA = re.compile(r"\A(?=[=+@-])(?!-[\d.e-]+\Z)")


def application(store: Store) -> WSGIApplication:
    """The dashboard as a WSGI application, with no guard."""
    app, known = _stock_with_additions(store), dict[int, str]()

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        nonlocal app, known
        if environ["PATH_INFO"].startswith(("/api/", "/csv/")):
            # Trials are cached by their study's id, which SQLite uses again after a deletion.
            with contextlib.suppress(MnistsearchError):
                now = {study.id: study.uuid for study in store.studies()}
                if not known.items() <= now.items():
                    app = _stock_with_additions(store)
                known = now
        return app(environ, start_response)

    return serve


def _stock_with_additions(store: Store) -> bottle.Bottle:
    app = cast(
        bottle.Bottle, optuna_dashboard.wsgi(optuna.storages.get_storage(store.optuna_storage()))
    )
    additions = Additions(store)
    app.get("/curves/<study_id:int>/<number:int>.svg")(additions.curves)
    app.install(additions)
    return app


class Additions:
    """A Bottle plugin that adds to optuna-dashboard's answers.

    Its own way to add notes and plots is through a study's attributes, all of which it scans
    for each trial. That takes seconds at a few thousand trials.
    """

    api = 2

    def __init__(self, store: Store) -> None:
        self._store = store
        #: By UUID. A `Study` that is kept fetches only the trials that have changed.
        self._studies: dict[str, Study] = {}

    def apply(self, view: View, route: bottle.Route) -> View:
        if route.method == "GET" and route.rule in ADDITIONS:
            view = functools.partial(ADDITIONS[route.rule], self, view)

        def explained(**arguments: Any) -> Any:
            try:
                return view(**arguments)
            except MnistsearchError as error:
                bottle.response.status = 404 if isinstance(error, InputError) else 503
                return {"reason": str(error)}

        return explained

    def curves(self, study_id: int, number: int) -> str:
        if not (study := self._study(study_id)):
            raise InputError("there is no such study. It may have been deleted.")
        result = study.trial(number).result
        images = study.summary["counts"]["validation"]
        charts = figures.curve_charts(result.curve if result else (), images)
        bottle.response.content_type = "image/svg+xml"
        return render("curves.svg", charts=charts)

    def styled(self, view: View) -> bottle.HTTPResponse:
        # The stock answer to a conditional request would have no page to add to.
        for header in "HTTP_IF_NONE_MATCH", "HTTP_IF_MODIFIED_SINCE", "HTTP_RANGE":
            bottle.request.environ.pop(header, None)
        stock = view()
        headers = {"Content-Security-Policy": stock.headers["Content-Security-Policy"]}
        if not stock.body:
            return stock
        with stock.body as file:
            style = f"<style>{render('dashboard.css')}</style></head>"
            return bottle.HTTPResponse(file.read().decode().replace("</head>", style), 200, headers)

    def listing(self, view: View) -> Any:
        self._refresh()
        return view()

    def detailed(self, view: View, study_id: int) -> Any:
        study = self._study(study_id)
        detail = view(study_id=study_id)
        if bottle.response.status_code != 200 or not study:
            return detail
        trials, baseline = study.history(), study.summary["commonest_accuracy"]
        facts = {"state": study.status().state, "commonest class": f"{baseline:.2%}"}
        detail["user_attrs"] += [{"key": key, "value": value} for key, value in facts.items()]
        ours = {trial.number: trial for trial in trials}
        for shown in detail["trials"] + detail["best_trials"]:
            if trial := ours.get(shown["number"]):
                shown["note"] = {"version": 1, "body": render("note.md", study=study, trial=trial)}
        if fronts := study.fronts():
            images = study.summary["counts"]["validation"]
            chart = figures.front_chart(trials, fronts, images, baseline)
            plot = plotly_json(chart, "Size against accuracy")
            detail["plotly_graph_objects"] = [{"id": "front", "graph_object": plot}]
        return detail

    def importances(self, view: View, study_id: int) -> Any:
        # optuna-dashboard divides by the number of sampled choices; experiments have none.
        study = self._study(study_id)
        if not study or any(trial.choices and trial.result for trial in study.history()):
            return view(study_id=study_id)
        return {"param_importances": [[], []]}

    def without_formulas(self, view: View, study_id: int) -> Any:
        """The CSV, in which a spreadsheet takes no experiment's name for a formula."""
        self._study(study_id)
        if not isinstance(text := view(study_id=study_id), str):
            return text
        table = io.StringIO()
        rows = csv.reader(io.StringIO(text))
        csv.writer(table).writerows([FORMULA.sub("'", cell) for cell in row] for row in rows)
        return table.getvalue()

    def _study(self, study_id: int) -> Study | None:
        """None for a study that is gone, or that another program keeps in the same database."""
        return next((study for study in self._refresh() if study.id == study_id), None)

    def _refresh(self) -> Iterable[Study]:
        self._studies = {s.uuid: self._studies.get(s.uuid, s) for s in self._store.studies()}
        return self._studies.values()


#: By the rule of one of optuna-dashboard's routes, what wraps its view.
ADDITIONS: dict[str, View] = {
    "/dashboard<:re:(/.*)?>": Additions.styled,
    "/api/studies": Additions.listing,
    "/api/studies/<study_id:int>": Additions.detailed,
    "/api/studies/<study_id:int>/param_importances": Additions.importances,
    "/csv/<study_id:int>": Additions.without_formulas,
}
