"""The HTTP routes."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Query, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from dither import __version__
from dither._internal.core.release import Label
from dither._internal.remote import messages
from dither._internal.remote.forecasts import ExpectedAccuracy
from dither._internal.remote.messages import Books, Budget, Failure, History, Planned, Released, Schema
from dither._internal.server.assets import PAGE_TYPES, page_files
from dither._internal.server.downloads import MEDIA_TYPES, Download, Suffix
from dither._internal.server.guard import Guard, refused
from dither._internal.server.jobs import Ask, Job, ListBooks, Look, Task, Try
from dither._internal.server.limits import Limits
from dither._internal.server.refusals import Refusal
from dither._internal.server.snapshot_cache import SnapshotCache
from dither._internal.server.views import budget_view, history_view, schema_view
from dither._internal.server.workers import Pool

_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": Failure,
        "description": "400 input, 401 token, 403 budget, 404 missing, 409 cost, 413 size, "
        "422 stopped (the charge stays), 429 rate. With Retry-After, nothing was charged and "
        "the request can be sent again.",
    },
    503: {"model": Failure, "description": "Unavailable, for a reason that only the steward is told."},
}
api = APIRouter(prefix="/v1", dependencies=[Security(HTTPBearer(auto_error=False))], responses=_FAILURES)


async def _done(http: Request, task: Task, media_type: str = "application/json") -> Response:
    analyst, account = http.state.analyst, http.state.account
    if isinstance(task, Look):
        if not any(charge.release == task.release for charge in account.releases_of(analyst)):
            raise Refusal(
                "missing", f"You have no release {task.release}. Your history lists those that you have."
            )
        if task.release not in account.labels:
            raise Refusal(
                "missing", f"Release {task.release} was charged but has not finished, so it has no answer."
            )
    cache = http.app.state.cache
    with cache.lent() as loaded:
        spec = await asyncio.to_thread(cache.spec_for, loaded)
        job = Job(analyst, http.state.digest, spec, loaded.folder, task)
        done = await http.app.state.pool.run(job)
    if isinstance(done, Download):
        headers = {"Content-Disposition": f'attachment; filename="{done.name}"'}
        return Response(done.content, media_type=media_type, headers=headers)
    return Response(done, media_type=media_type)


def _file(suffix: Suffix) -> dict[str, Any]:
    """How a route that gives such a file is described."""
    return {"response_class": Response, "responses": {200: {"content": {MEDIA_TYPES[suffix]: {}}}}}


@api.get("/schema")
def schema(http: Request) -> Schema:
    """The tables and columns, with what is declared about them."""
    cache = http.app.state.cache
    with cache.lent() as loaded:
        return schema_view(cache.spec_for(loaded), http.state.account, http.state.analyst, cache.answers)


@api.get("/budget")
def budget(http: Request) -> Budget:
    """What is left of your allowance, and of the budget that all analysts share."""
    return budget_view(http.state.account, http.state.analyst, http.app.state.limits)


@api.post("/plans", response_model=Planned)
async def plan(http: Request, request: Annotated[messages.Request, Body()]) -> Response:
    """A dry run: the cost, the expected accuracy and the label. It reads no rows and spends nothing."""
    return await _done(http, Ask(request, "plan"))


@api.post("/forecasts", response_model=ExpectedAccuracy)
async def forecast(http: Request, request: messages.Query) -> Response:
    """Expected margins and groups at each cost that you can afford, or at the one given. It spends nothing."""
    return await _done(http, Try(request, "forecast"))


@api.post("/trials", response_model=Released)
async def trial(http: Request, request: messages.Query) -> Response:
    """The answer from a synthetic copy, with the noise that this cost would get. It spends nothing."""
    return await _done(http, Try(request, "trial"))


@api.post("/releases", response_model=Released)
async def release(http: Request, request: Annotated[messages.Request, Body()]) -> Response:
    """Charge your allowance and answer with noise. The same request again is free, and gets the same answer."""
    return await _done(http, Ask(request, "release"))


@api.get("/releases")
def history(
    http: Request, before: int | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> History:
    """Your releases, the newest first."""
    return history_view(http.state.account, http.state.analyst, before, limit)


@api.get("/releases/{number}", response_model=Released)
async def recall(http: Request, number: int) -> Response:
    """An earlier answer, for free."""
    return await _done(http, Look(number, "answer"))


@api.get("/releases/{number}/rows.csv", **_file("csv"))
async def rows(http: Request, number: int, table: str | None = None) -> Response:
    """An earlier answer with its intervals, for a spreadsheet. With several tables, name one."""
    return await _done(http, Look(number, "csv", table), MEDIA_TYPES["csv"])


@api.get("/releases/{number}/rows.xlsx", **_file("xlsx"))
async def workbook(http: Request, number: int) -> Response:
    """All its tables and its label, as a workbook."""
    return await _done(http, Look(number, "xlsx"), MEDIA_TYPES["xlsx"])


@api.get("/releases/{number}/rows.zip", **_file("zip"))
async def package(http: Request, number: int) -> Response:
    """A CSV file for each of its tables, with its label and a codebook."""
    return await _done(http, Look(number, "zip"), MEDIA_TYPES["zip"])


@api.get("/books", response_model=Books)
async def books(http: Request) -> Response:
    """Your releases that can answer other queries for free, and the keys and figures that each has."""
    return await _done(http, ListBooks())


@api.post("/tables/rows.csv", **_file("csv"))
async def table_rows(http: Request, request: messages.Query, table: str | None = None) -> Response:
    """The free answer to a request with `from_release`, for a spreadsheet."""
    return await _done(http, Ask(request, "csv", table), MEDIA_TYPES["csv"])


@api.post("/tables/rows.xlsx", **_file("xlsx"))
async def table_workbook(http: Request, request: messages.Query) -> Response:
    """The same with its label, as a workbook."""
    return await _done(http, Ask(request, "xlsx"), MEDIA_TYPES["xlsx"])


@api.post("/tables/rows.zip", **_file("zip"))
async def table_package(http: Request, request: messages.Query) -> Response:
    """The same as CSV files, with its label and a codebook."""
    return await _done(http, Ask(request, "zip"), MEDIA_TYPES["zip"])


@api.get("/releases/{number}/label", response_model=Label)
async def label(http: Request, number: int) -> Response:
    """A release's label, with the project's total as it stands today."""
    return await _done(http, Look(number, "label"))


@api.get(
    "/releases/{number}/label.html", response_class=Response, responses={200: {"content": {"text/html": {}}}}
)
async def label_page(http: Request, number: int) -> Response:
    """The same as a self-contained page."""
    return await _done(http, Look(number, "page"), "text/html")


async def _misspoken(http: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError) and (problems := messages.problems(error.errors())):
        return refused(Refusal("input", f"The request is wrong. {problems} /openapi.json describes it."))
    if isinstance(error, HTTPException) and error.status_code != 400:
        return refused(
            Refusal("missing", "There is no such route for that method. /openapi.json lists them.")
        )
    return refused(
        Refusal("input", 'The request must be a JSON object, as {"sql": "SELECT ...", "epsilon": 0.1}.')
    )


def application(cache: SnapshotCache, pool: Pool, limits: Limits) -> FastAPI:
    # FastAPI's own documentation pages load scripts from a CDN, so only the OpenAPI document is offered.
    app = FastAPI(
        title="Dither",
        summary="Differentially private answers from data that you may not see.",
        version=__version__,
        servers=[{"url": "."}],  # beside this document, under whatever path a proxy gives it
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.cache, app.state.pool, app.state.limits = cache, pool, limits
    app.include_router(api)
    app.add_exception_handler(RequestValidationError, _misspoken)
    app.add_exception_handler(HTTPException, _misspoken)
    app.add_middleware(Guard, cache=cache, limits=limits)
    page = page_files()

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page["index.html"])

    @app.get("/page/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in page:
            raise HTTPException(404)
        return Response(page[name], media_type=PAGE_TYPES[name.rpartition(".")[2]])

    return app
