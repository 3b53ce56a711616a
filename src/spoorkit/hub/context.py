"""What a route is given: the project, the signed-in user, and that user's gate."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from spoorkit.core.options import Role
from spoorkit.hub.brokers import Brokers
from spoorkit.hub.leases import Leases
from spoorkit.hub.tasks import Tasks
from spoorkit.hub.throttle import Rates, Throttle
from spoorkit.jobs.intake import Intake
from spoorkit.jobs.phone import Phones
from spoorkit.jobs.placed import Guesser
from spoorkit.jobs.suggestions import Suggester
from spoorkit.project.accounts import User
from spoorkit.project.gate import Gate
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project


@dataclass(frozen=True)
class Hub:
    project: Project
    snapshots: Snapshots
    owner_token: str | None
    """The secret in the sign-in link; None once the project has an admin's account."""
    tasks: Tasks = field(default_factory=Tasks)
    leases: Leases = field(default_factory=Leases)
    print_leases: Leases = field(default_factory=Leases)
    keypoint_leases: Leases = field(default_factory=Leases)
    throttle: Throttle = field(default_factory=Throttle)
    rates: Rates = field(default_factory=Rates)
    guesser: Guesser = field(default_factory=Guesser)
    suggester: Suggester = field(default_factory=Suggester)
    phones: Phones = field(default_factory=Phones)

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.project)

    @cached_property
    def brokers(self) -> Brokers:
        return Brokers(self.intake)


async def _hub(request: Request) -> Hub:
    hub: Hub = request.app.state.hub
    return hub


TheHub = Annotated[Hub, Depends(_hub)]


class _WithRole:
    def __init__(self, role: Role) -> None:
        self._role: Role = role

    async def __call__(self, request: Request) -> User:
        user: User = request.state.user
        if not user.has_role(self._role):
            raise HTTPException(403, f"This needs the {self._role} role.")
        return user


Viewer = Annotated[User, Depends(_WithRole("viewer"))]
Reviewer = Annotated[User, Depends(_WithRole("reviewer"))]
is_admin = Depends(_WithRole("admin"))
Admin = Annotated[User, is_admin]


def _gate(hub: TheHub, user: Viewer) -> Gate:
    return Gate(hub.snapshots.latest(), user.access)


UsersGate = Annotated[Gate, Depends(_gate)]
