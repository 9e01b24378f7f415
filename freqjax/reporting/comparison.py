"""The table of `freqjax compare`: what a method gains over each baseline, and how surely."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import scipy.stats

Scores = dict[str, float]  # By title.

_HEADLINES = {
    "semantic": {"labelled_miou": "mIoU", "labelled_boundary_iou": "boundary IoU"},
    "instance": {"mask_ap": "mask AP", "boundary_ap": "Boundary AP", "box_ap": "box AP"},
}


def headline_scores(task: str, scores: Mapping[str, Any]) -> Scores:
    """The few scores of an evaluation that methods are compared by."""
    if task in _HEADLINES:
        found = {title: scores[key] for key, title in _HEADLINES[task].items()}
    else:
        found = {
            f"{prefix}PCK@{row['alpha']}": row[key]
            for key, prefix in (("pck", ""), ("pck_unseen", "unseen "))
            for row in scores["by_protocol"]
            if row["protocol"] == scores["protocol"]["name"]
        }
    return {title: value for title, value in found.items() if value is not None}


def gains(method: Sequence[Scores], baseline: Sequence[Scores]) -> list[dict[str, Any]]:
    """For each score, both means, and the differences between runs of the same seed.

    "margin" is half the width of Student's 95% interval for the mean gain; None for one seed.
    """
    rows = []
    for title in filter(baseline[0].__contains__, method[0]):
        ours, theirs = ([run[title] for run in runs] for runs in (method, baseline))
        by_seed = [a - b for a, b in zip(ours, theirs, strict=True)]
        count, margin = len(by_seed), None
        if count > 1:
            error = statistics.stdev(by_seed) / count**0.5
            margin = float(scipy.stats.t.ppf(0.975, count - 1) * error)
        means = map(statistics.fmean, (ours, theirs, by_seed))
        row = dict(zip(("method", "baseline", "gain"), means, strict=True))
        rows.append({"score": title, **row, "margin": margin, "by_seed": by_seed})
    return rows


def table(baseline: str, rows: Sequence[Mapping[str, Any]]) -> str:
    """The `gains` over one baseline, in Markdown."""
    lines = [
        f"Against {baseline}:\n",
        "| Score | Method | Baseline | Gain | 95% interval | Gain by seed |",
        "|---|---|---|---|---|---|",
    ]
    for row in rows:
        gain, margin = row["gain"], row["margin"]
        interval = "-" if margin is None else f"{gain - margin:+.3f} to {gain + margin:+.3f}"
        by_seed = ", ".join(f"{x:+.3f}" for x in row["by_seed"])
        means = f"{row['method']:.3f} | {row['baseline']:.3f} | {gain:+.3f}"
        lines.append(f"| {row['score']} | {means} | {interval} | {by_seed} |")
    return "\n".join(lines)
