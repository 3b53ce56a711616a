"""Training from reviews. It takes the server's processors for minutes, so it is for admins."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from spoorkit.core.errors import ConflictError
from spoorkit.core.options import Effort
from spoorkit.core.reporter import Reporter
from spoorkit.hub.context import Admin, TheHub, is_admin
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.adding import require_listed
from spoorkit.jobs import retraining
from spoorkit.models.pack import REPORT

router = APIRouter(prefix="/api/training", dependencies=[is_admin], route_class=IdempotentRoute)


class TrainingRequest(BaseModel):
    model: str
    effort: Effort = "quick"


class AdoptRequest(BaseModel):
    model: str = Field(max_length=200)
    """The id of the new pack whose scores the user saw."""


@router.post("")
def start_training(hub: TheHub, user: Admin, form: TrainingRequest) -> None:
    require_listed(hub, form.model)

    def job(reporter: Reporter) -> tuple[str, dict[str, str]]:
        trial, failures = retraining.retrain(hub.project.folder, form.model, form.effort, reporter)
        return f"Trained on {trial.trained_on:,} pictures.", failures

    hub.project.log(user.name, "start training", form.model)
    hub.tasks.start("train", job)


@router.get("")
def get_trial(hub: TheHub) -> retraining.Trial | None:
    return retraining.last_trial(hub.project.folder)


@router.get("/report")
def download_report(hub: TheHub) -> FileResponse:
    if retraining.last_trial(hub.project.folder) is None:
        raise HTTPException(404, "Nothing has been trained yet.")
    return FileResponse(hub.project.folder / retraining.CANDIDATE / REPORT, filename="training-report.html")


@router.post("/adopt")
def adopt_pack(hub: TheHub, user: Admin, form: AdoptRequest) -> str:
    """Return the name that the pack is installed under."""
    if hub.tasks.progress.state == "running" and hub.tasks.progress.kind == "train":
        raise ConflictError("A newer pack is being trained. Wait for it, or stop it.")
    return retraining.adopt(hub.project, form.model, user.name)
