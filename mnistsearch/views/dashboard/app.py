"""optuna-dashboard on the store, with panels of our own that `dashboard.js` puts into its pages."""

import functools
import gzip
from collections.abc import Callable, Iterable
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import bottle
import msgspec
import optuna_dashboard

from mnistsearch.core.errors import DamagedModel, InputError, MnistsearchError
from mnistsearch.store import Store
from mnistsearch.views.dashboard import detail, downloads, trying
from mnistsearch.views.dashboard.source import Edition, Source
from mnistsearch.views.overview import Overview
from mnistsearch.views.templating import render

View = Callable[..., Any]
#: The paths whose answers do not depend on the store.
FIXED = ("/dashboard", "/static/", "/scripts/", "/api/meta", "/favicon")
#: `dashboard.js` loads this itself, once the front is drawn.
BUNDLE = '<script defer src="/static/bundle.js"></script>'


def application(store: Store) -> WSGIApplication:
    """The dashboard as a WSGI application, with no guard."""
    source = Source(store)
    site = Site(source.current())

    def serve(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        nonlocal site
        if environ["PATH_INFO"] != "/" and not environ["PATH_INFO"].startswith(FIXED):
            try:
                if (edition := source.current()) is not site.edition:
                    site = Site(edition)
            except MnistsearchError as error:
                answer = _explained(error)
                start_response(answer.status_line, answer.headerlist)
                return [answer.body]
        return site.app(environ, start_response)

    return serve


class Site:
    """The stock application with our routes, and a Bottle plugin that wraps some of its own."""

    api = 2

    def __init__(self, edition: Edition) -> None:
        self.edition = edition
        self.app = app = cast(bottle.Bottle, optuna_dashboard.wsgi(edition.storage))
        app.get("/scripts/<name:re:dashboard|try>.js")(self.script)
        app.get("/panels/edition")(self.summary)
        app.get("/panels/list")(self.cards)
        app.get("/panels/<study_id:int>")(self.overview)
        app.get("/panels/<study_id:int>/<number:int>")(self.trial)
        app.get("/models/<study_id:int>/<number:int>")(self.model)
        app.get("/try/<study_id:int>/<number:int>")(self.try_page)
        app.post("/try/<study_id:int>/<number:int>")(self.try_picture)
        app.install(self)

    def apply(self, view: View, route: bottle.Route) -> View:
        if route.method == "GET" and route.rule in WRAPPERS:
            view = functools.partial(WRAPPERS[route.rule], self, view)

        def explained(**arguments: Any) -> Any:
            try:
                return view(**arguments)
            except MnistsearchError as error:
                return _explained(error)

        return explained

    def script(self, name: str) -> bottle.HTTPResponse:
        return bottle.HTTPResponse(render(f"{name}.js"), content_type="text/javascript")

    def summary(self) -> dict[str, Any]:
        """It changes whenever one of our studies does."""
        edition = self.edition
        writes = sum(edition.revisions.values())
        return {"token": edition.token, "ours": [*edition.studies], "writes": writes}

    def cards(self) -> dict[int, str | None]:
        """Another program's study has no card of ours."""
        ids = [study._study_id for study in self.edition.storage.get_all_studies()]
        ours = {id: render("study_card.html", view=self._view(id)) for id in self.edition.studies}
        return dict.fromkeys(ids) | ours

    def overview(self, study_id: int) -> str:
        return render("study_panel.html", view=self._view(study_id))

    def trial(self, study_id: int, number: int) -> str:
        """Empty for another program's trial."""
        view = self._view(study_id)
        try:
            trial, missing = view.study.trial(number), None
        except InputError:
            return ""
        try:
            if trial.result:
                view.study.model(number)
        except DamagedModel:
            missing = "Its stored model is damaged."
        except InputError:
            missing = "It is on no front, so its model was dropped."
        return render("trial_panel.html", view=view, trial=trial, missing=missing)

    def model(self, study_id: int, number: int) -> bottle.HTTPResponse:
        study = self.edition.study(study_id)
        name = f"{study.name}-trial-{number}.keras"
        return downloads.attachment(name, "application/octet-stream", study.model(number))

    def try_page(self, study_id: int, number: int) -> bottle.HTTPResponse:
        policy = "default-src 'self'; img-src data: blob:; style-src 'unsafe-inline'"
        page = trying.page(self._view(study_id), number)
        return bottle.HTTPResponse(page, content_security_policy=policy)

    def try_picture(self, study_id: int, number: int) -> str:
        # No page of another site can send this type without asking first, which is refused.
        if bottle.request.content_type != "application/octet-stream":
            raise InputError("send the picture's bytes as application/octet-stream.")
        example = bottle.request.query.get("example", type=int)
        picture = bottle.request.body.read() if example is None else example
        return trying.answer(self.edition.study(study_id), number, picture)

    def page(self, view: View) -> bottle.HTTPResponse:
        # The stock answer to a conditional request would have no page to add to.
        for header in "HTTP_IF_NONE_MATCH", "HTTP_IF_MODIFIED_SINCE", "HTTP_RANGE":
            bottle.request.environ.pop(header, None)
        stock = view()
        headers = {"Content-Security-Policy": stock.headers["Content-Security-Policy"]}
        if not stock.body:
            return stock
        with stock.body as file:
            page = file.read().decode().replace(BUNDLE, "")
            page = page.replace("</head>", render("dashboard_head.html"))
            return bottle.HTTPResponse(page, 200, headers)

    def detail(self, view: View, study_id: int) -> Any:
        if not (study := self.edition.studies.get(study_id)):
            return view(study_id=study_id)
        after = max(bottle.request.query.get("after", 0, type=int), 0)
        body = msgspec.json.encode(detail.study_detail(study, self.edition.storage, after))
        if "gzip" in bottle.request.get_header("Accept-Encoding", ""):
            body = gzip.compress(body, 2)
            bottle.response.set_header("Content-Encoding", "gzip")
        bottle.response.content_type = "application/json"
        return body

    def importances(self, view: View, study_id: int) -> Any:
        study = self.edition.studies.get(study_id)
        return detail.importances(study) if study else view(study_id=study_id)

    def table(self, view: View, study_id: int) -> Any:
        if not isinstance(text := view(study_id=study_id), str):
            return text
        name = f"{self.edition.storage.get_study_name_from_id(study_id)}.csv"
        return downloads.attachment(
            name, "text/csv; charset=utf-8", downloads.without_formulas(text)
        )

    def _view(self, study_id: int) -> Overview:
        link = f"/dashboard/studies/{study_id}/trials?numbers={{}}".format
        return Overview(self.edition.study(study_id), link)


def _explained(error: MnistsearchError) -> bottle.HTTPResponse:
    """In the form that optuna-dashboard's pages show."""
    body = msgspec.json.encode({"reason": str(error)})
    status = 404 if isinstance(error, InputError) else 503
    return bottle.HTTPResponse(body, status, content_type="application/json")


#: By the rule of one of optuna-dashboard's routes, what wraps its view.
WRAPPERS: dict[str, View] = {
    "/dashboard<:re:(/.*)?>": Site.page,
    "/api/studies/<study_id:int>": Site.detail,
    "/api/studies/<study_id:int>/param_importances": Site.importances,
    "/csv/<study_id:int>": Site.table,
}
