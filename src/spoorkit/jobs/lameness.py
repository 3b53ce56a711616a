"""Pose files or videos in; each walk's chance of lameness, and the cows to check, out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import USUAL_WALK_COLUMNS, DateOrder, Device, WalkColumns
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.files import require_file, writing_text
from spoorkit.formats.table import write_table
from spoorkit.formats.walk_table import animal_key, read_walk_table
from spoorkit.gait.herd import Cow, rank_cows
from spoorkit.gait.model import LamenessModel
from spoorkit.gait.skeleton import read_naming
from spoorkit.gait.traits import TRAITS, Gaits, measure
from spoorkit.gait.verdicts import Basis, Verdict, by_trait, judged, reasons, usual_ranges
from spoorkit.gait.walk import RefusalError, Walk, find_walk
from spoorkit.jobs.gait_inputs import ClipReader, Filming, Found
from spoorkit.jobs.paths import Inputs, StrPath, as_paths, check_output, check_suffix, has_mark, table_mark
from spoorkit.models.manifest import LamenessStage
from spoorkit.models.pack import Pack
from spoorkit.models.store import open_pack
from spoorkit.train.report import ReportKind

if TYPE_CHECKING:
    from spoorkit.project.herd import Packed

COLUMNS = (
    *("clip", "lame_probability", "score", *TRAITS, "favoured_leg", "reasons", "strides"),
    *("animal", "captured_at", "file", "refusal", "error", "notice"),
)
UNLIKE = (
    "These cows, or their camera or pose tool, are unlike those that the pack learnt from, so its probabilities may "
    "be far off. Set it for this herd: spoorkit train lameness POSES --calibrate PACK --scores TABLE --out NEW_PACK"
)
_BATCH, _HERD_OF = 256, 20


@dataclass(frozen=True)
class Herd:
    verdicts: list[Verdict]
    """One for each clip, and for each file that could not be read."""
    cows: list[Cow]
    """The likeliest lame first."""
    basis: Basis
    failures: dict[str, str]
    new_in_project: int = 0


def lameness(
    inputs: Inputs,
    model: StrPath,
    out: StrPath | None = None,
    *,
    report: StrPath | None = None,
    project: StrPath | None = None,
    animals: StrPath | None = None,
    columns: WalkColumns = USUAL_WALK_COLUMNS,
    skeleton: StrPath | None = None,
    fps: float | None = None,
    pose: StrPath | None = None,
    detector: StrPath | None = None,
    tags: StrPath | None = None,
    tag_offset_s: float | None = None,
    identifier: StrPath | None = None,
    date_order: DateOrder | None = None,
    device: Device = "auto",
    by: str = "owner",
    reporter: Reporter = SILENT,
) -> Herd:
    """Score pose files, videos or a project's walks. `animals` is a table that gives each clip its cow and date."""
    paths = as_paths(inputs)
    out, report, animals, skeleton, tags = (
        Path(one) if one else None for one in (out, report, animals, skeleton, tags)
    )
    _check_outputs(paths, out, report, [animals, skeleton, tags])
    pack = open_pack(str(model))
    stage, scorer = open_lameness(pack)
    if project:
        from spoorkit.project.store import Project

        Project.open(project, create=True).engine.dispose()
    finder = _detector(detector, reporter)
    reader = ClipReader(
        reporter,
        read_naming(skeleton) if skeleton else stage.skeleton,
        fps,
        read_walk_table(animals, columns, date_order, [], "animal") if animals else {},
        Filming(open_pack(str(pose)) if pose else pack, finder, tags, tag_offset_s, identifier, date_order, device),
        [out, animals, skeleton, tags],
        reviewed=not project,
    )
    verdicts, gaits, packed = _scored(reader.read(paths), scorer, bool(project))
    if not verdicts:
        name, cause = next(iter(reader.failures.items()), ("", "There are no pose files among the inputs"))
        raise SpoorkitError(f"Nothing could be read. {name}: {cause}" if name else f"{cause}.")
    basis = _basis(pack, scorer, verdicts, gaits)
    added = _keep(project, by, basis, list(zip(verdicts, packed, strict=True))) if project else 0
    cows = rank_cows(verdicts)
    verdicts += [Verdict(Path(name).stem, file=name, error=cause) for name, cause in reader.failures.items()]
    if basis.notice:
        reporter.say(basis.notice)
    if untimed := sum(bool(one.traits) and "speed" not in one.traits for one in verdicts):
        reporter.say(f"{untimed:,} clips do not give their frame rate. For speed and stride time, pass --fps.")
    if out:
        with writing_text(out) as stream:
            write_table(stream, COLUMNS, (_row(one, basis) for one in verdicts))
    if report:
        from spoorkit.train.herd_report import herd_report

        herd_report(verdicts, cows, basis).write_page(report)
    return Herd(verdicts, cows, basis, reader.failures, added)


def open_lameness(pack: Pack) -> tuple[LamenessStage, LamenessModel]:
    if not pack.stages(LamenessStage):
        raise SpoorkitError(f"The pack '{pack.manifest.name}' scores no walks. Make one with: spoorkit train lameness")
    stage = pack.stage(LamenessStage)
    return stage, LamenessModel.load(pack.folder / stage.weights)


def holds_results(table: Path) -> bool:
    return has_mark(require_file(table), rb"^.{0,100}lame_probability")


def _check_outputs(inputs: list[Path], out: Path | None, report: Path | None, others: list[Path | None]) -> None:
    if not inputs:
        raise SpoorkitError("Name at least one pose file, video or folder.")
    for path, suffix, mark in ((out, ".csv", table_mark(COLUMNS)), (report, ".html", ReportKind.HERD.signature)):
        if path:
            check_suffix(path, suffix)
            check_output(path, mark, [*inputs, *others])


def _detector(name: StrPath | None, reporter: Reporter) -> Pack | None:
    if name is None:
        return None
    from spoorkit.jobs.models import resolve_model

    return resolve_model(name, reporter)


def _scored(
    found: Iterator[Found], model: LamenessModel, keep: bool
) -> tuple[list[Verdict], list[Gaits], list[Packed]]:
    """A batch at a time, so that memory does not grow with the clips' poses unless they are to be kept."""
    verdicts, gaits, packed = list[Verdict](), list[Gaits](), list["Packed"]()
    while batch := list(islice(found, _BATCH)):
        walks: dict[int, Walk] = {}
        # The arrays are so small that more threads only wait for each other.
        with threadpool_limits(1):
            for clip, skeleton, _ in batch:
                verdicts.append(Verdict(clip.name, clip.animal, clip.captured_at, clip.source))
                try:
                    walks[len(verdicts) - 1] = find_walk(clip.poses, skeleton)
                except RefusalError as refusal:
                    verdicts[-1] = replace(verdicts[-1], refusal=str(refusal))
            if walks:
                gaits.append(measure(own := list(walks.values())))
                for at, verdict in zip(
                    walks, judged(model, [verdicts[at] for at in walks], own, gaits[-1]), strict=True
                ):
                    verdicts[at] = verdict
        if keep:
            from spoorkit.project.herd import pack_poses

            packed += [pack_poses(clip.poses, skeleton) for clip, skeleton, _ in batch]
    return verdicts, gaits, packed


def _basis(pack: Pack, model: LamenessModel, verdicts: Sequence[Verdict], gaits: Sequence[Gaits]) -> Basis:
    """The ranges are those of the pack's sound cows, unless this herd is unlike them, or they were never timed."""
    ranges, unlike, (lowest, _, highest) = by_trait(model.norms.ranges), False, model.scale.ends.tolist()
    if scored := [one for one in verdicts if one.lame_probability is not None]:
        cows = len({animal_key(one.animal) or at for at, one in enumerate(scored)})
        unlike = model.norms.strangeness(np.concatenate([own.details for own in gaits]), cows) > 1
        if len(scored) >= _HERD_OF:
            chances = np.array([one.lame_probability for one in scored])
            sound = np.concatenate([own.traits for own in gaits])[chances <= max(0.5, np.median(chances))]
            ranges = by_trait(usual_ranges(sound)) | ({} if unlike else ranges)
    scale = None if np.isnan(lowest) else (lowest, highest)
    return Basis(pack.id, pack.stage(LamenessStage).lame_from, scale, ranges, UNLIKE * unlike)


def _keep(folder: StrPath, by: str, basis: Basis, scored: Sequence[tuple[Verdict, Packed]]) -> int:
    from spoorkit.project.herd import save_walks
    from spoorkit.project.store import Project

    with Project.open(folder) as project, project.write() as write:
        return save_walks(write, by, basis, scored)


def _row(one: Verdict, basis: Basis) -> list[object]:
    why = "; ".join(map(str, reasons(one.traits, basis.ranges)))
    return [
        *(one.clip, one.lame_probability, one.score, *map(one.traits.get, TRAITS), one.favoured_leg, why, one.strides),
        *(one.animal, one.captured_at and one.captured_at.isoformat(timespec="seconds"), one.file, one.refusal),
        *(one.error, "unlike the training herd" if basis.notice and one.traits else ""),
    ]
