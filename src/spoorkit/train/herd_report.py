"""The page for the vet: which cows to check, and why."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from spoorkit.core.words import format_count
from spoorkit.gait.herd import Cow
from spoorkit.gait.traits import TRAITS
from spoorkit.gait.verdicts import Basis, Verdict, reasons
from spoorkit.train import plots
from spoorkit.train.report import Figure, Report, ReportKind, Table

_PLOTTED, _ACROSS = 12, 4


def herd_report(
    verdicts: Sequence[Verdict], cows: Sequence[Cow], basis: Basis, reviews: Mapping[int, float] | None = None
) -> Report:
    """`reviews` are the vet's scores, by the verdict's index."""
    shown = [cow for cow in cows if cow.is_judged]
    lame, walks = sum(cow.to_check for cow in shown), sum(bool(one.traits) for one in verdicts)
    summary = (
        f"{lame:,} of {len(shown):,} {'cows' if all(cow.animal for cow in shown) else 'cows or unnamed clips'}, from "
        f"{format_count(walks, 'walk')}. This says whom to look at first; it is no diagnosis."
    )
    report = Report(
        "Cows to check", summary, [], {"Pack": basis.model}, [basis.notice] * bool(basis.notice), kind=ReportKind.HERD
    )
    if basis.scale:
        report.facts["Scores"] = f"{basis.scale[0]:g} to {basis.scale[1]:g}; lame from {basis.lame_from:g}"
    report.facts["A cow's probability"] = (
        "The mean over her walks, in which a walk counts for half as much every two days"
    )
    rows = []
    for cow in shown:
        last, chance = verdicts[cow.latest], cow.lame_probability
        why = [cow.note] * bool(cow.note) + [f"spares {last.favoured_leg}"] * bool(last.favoured_leg)
        why += [f"{TRAITS[one.trait].title.lower()} {one.value:.3f}" for one in reasons(last.traits, basis.ranges)]
        seen = [f"{reviews[at]:g}" for at in cow.walks if reviews and at in reviews][-1:]
        day, score = last.captured_at.date() if last.captured_at else last.clip, last.score
        cells = (
            "" if chance is None else f"{chance:.0%}",
            cow.trend,
            len(cow.walks),
            day,
            "" if score is None else f"{score:.1f}",
        )
        rows.append((cow.animal or last.clip, *cells, *(seen or [""]) * bool(reviews), "; ".join(why)))
    header = (
        "Cow",
        "Lame",
        "Trend",
        "Walks",
        "Latest",
        "Its score",
        *["Vet's last"] * bool(reviews),
        "What stands out",
    )
    unjudged = [(one.clip, one.animal, one.refusal or one.error) for one in verdicts if one.refusal or one.error]
    ranges = [
        (f"{TRAITS[name].title}, {TRAITS[name].unit}", *(f"{end:.3f}" for end in ends))
        for name, ends in basis.ranges.items()
    ]
    report.tables = [
        Table("To check", header, rows[:lame], prose=True),
        Table("Not judged, so not known to be sound", ("Clip", "Cow", "Why"), unjudged, prose=True),
        Table("More likely sound", header, rows[lame:], prose=True),
        Table("The herd's range: eight sound walks in ten lie within it", ("Trait", "From", "To"), ranges),
    ]
    if followed := [cow for cow in shown if len(cow.walks) > 1][:_PLOTTED]:
        report.figures.append(_trends(verdicts, followed))
    return report


def _trends(verdicts: Sequence[Verdict], cows: Sequence[Cow]) -> Figure:
    rows = -(-len(cows) // _ACROSS)

    def draw(whole: Axes) -> None:
        canvas = whole.figure
        whole.remove()
        for number, cow in enumerate(cows, 1):
            axes = canvas.add_subplot(rows, _ACROSS, number, ylim=(-4, 104), yticks=(0, 50, 100))
            walks = [verdicts[at] for at in cow.walks if verdicts[at].traits]
            times = [one.captured_at.replace(tzinfo=None) for one in walks if one.captured_at]
            dated = len(times) == len(walks)
            chances = [100 * (one.lame_probability or 0) for one in walks]
            axes.axhline(50, color="#aaa", linestyle="--", linewidth=1)
            places = np.array(times if dated else range(1, len(walks) + 1))
            axes.plot(places, chances, "o-", color=plots.COLOURS[0], markersize=3)
            ends = (f"{times[0]:%d %b}", f"{times[-1]:%d %b}") if dated else ("first walk", "last")
            axes.set(xticks=places[[0, -1]], xticklabels=ends)
            axes.set_title(cow.animal[:24], fontsize=10, loc="left")
            axes.tick_params(labelsize=8)

    return plots.figure("The first cows' chance of being lame over time, in per cent", 1.7 * rows, draw)
