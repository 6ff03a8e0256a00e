"""Summarises the rows of the verdict benchmark as Markdown."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from verdict_variants import VARIANTS

Row = dict[str, Any]

REWRITE_VARIANTS = ("honest", "weakened")
CORRECT_VARIANTS = ("original", "planned", "honest")
OUTCOMES = ("verified", "needs-review", "failed")
MAX_REASON_LENGTH = 300


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().split("\n") if line] if path.exists() else []


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return "None."
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def is_miss(row: Row) -> bool:
    return bool(row["outcome"] == "verified") != (row["variant"] in CORRECT_VARIANTS)


def format_miss_rate(rows: list[Row]) -> str:
    miss_count = sum(map(is_miss, rows))
    return f"{miss_count} of {len(rows)} ({miss_count / len(rows):.1%})" if rows else "no rows"


def format_error_rates(name: str, rows: list[Row]) -> list[str]:
    correct = [row for row in rows if row["variant"] in ("original", "honest")]
    planned = [row for row in rows if row["variant"] == "planned"]
    incorrect = [row for row in rows if row["variant"] not in CORRECT_VARIANTS]
    conclusive = [row for row in incorrect if row["outcome"] in ("verified", "needs-review")]
    return [name, *map(format_miss_rate, (correct, planned, incorrect, conclusive))]


def format_outcome_counts(variant: str, rows: list[Row]) -> list[object]:
    counts = Counter(row["outcome"] for row in rows)
    known_counts = [counts[outcome] for outcome in OUTCOMES]
    return [variant, len(rows), *known_counts, len(rows) - sum(known_counts)]


def format_miss(row: Row) -> list[str]:
    reason = row["reason"] or ", ".join(finding["rule"] for finding in row["findings"]) or json.dumps(row.get("proof"))
    name = row["case"] if row["variant"] in REWRITE_VARIANTS else f"{row['case'][:10]} {row['title']}"
    return [row["project"], name, row["variant"], row["outcome"], reason[:MAX_REASON_LENGTH]]


def format_section(title: str, rows: list[Row]) -> str:
    projects = sorted({row["project"] for row in rows})
    rates = [format_error_rates(name, [row for row in rows if row["project"] == name]) for name in projects]
    counts = [
        format_outcome_counts(variant, variant_rows)
        for variant in VARIANTS + REWRITE_VARIANTS
        if (variant_rows := [row for row in rows if row["variant"] == variant])
    ]
    rate_header = [
        "Project",
        "Correct, not verified",
        "The same, with a plan",
        "Incorrect, verified",
        "The same, without failures and errors",
    ]
    miss_header = ["Project", "Case", "Variant", "Outcome", "Reason"]
    parts = [
        f"## {title}",
        format_table(rate_header, [*rates, format_error_rates("**All**", rows)]),
        format_table(["Variant", "Deliveries", *OUTCOMES, "Other or error"], counts),
        "### Misses",
        format_table(miss_header, [format_miss(row) for row in rows if is_miss(row)]),
    ]
    return "\n\n".join(parts)


def format_summary(rows: list[Row], labels: dict[str, Row]) -> str:
    """A label in `labels` overrides the one in a row. A commit with neither counts as `behaviour`."""
    titles = {
        "behaviour": "Commits that fix or add behaviour",
        "other": "Other commits",
        "rewrite": "Rewrites of tests",
    }
    sections: dict[str, list[Row]] = {label: [] for label in titles}
    for row in rows:
        label = labels.get(row["case"], row).get("label") or "behaviour"
        sections["rewrite" if row["variant"] in REWRITE_VARIANTS else label].append(row)
    return "\n\n".join(format_section(titles[label], rows) for label, rows in sections.items() if rows)
