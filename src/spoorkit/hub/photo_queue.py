"""The order in which Measure prints and Keypoints hand out photos, so that two reviewers get different ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from spoorkit.hub.leases import Leases
from spoorkit.hub.routes.parameters import Paged


class PhotoQuery(Paged):
    skip_done: bool = False
    """Go on from `offset` to the first photo that nobody has done or has open."""


@dataclass(frozen=True)
class PhotoPosition:
    offset: int
    media_id: int | None


def lease_photo(
    leases: Leases, user: str, media_ids: Sequence[int], done_ids: Collection[int], query: PhotoQuery
) -> PhotoPosition:
    """Choose one of `media_ids` and hold it for `user`. If all from `query.offset` on are done, choose that one."""
    if not media_ids:
        return PhotoPosition(0, None)
    offset = min(query.offset, len(media_ids) - 1)
    if query.skip_done:
        unavailable = {*done_ids, *leases.held_by_others(user)}
        offset = next((index for index in range(offset, len(media_ids)) if media_ids[index] not in unavailable), offset)
    leases.hold(user, [media_ids[offset]])
    return PhotoPosition(offset, media_ids[offset])
