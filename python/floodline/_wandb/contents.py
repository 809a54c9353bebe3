"""Logs a report to a W&B run."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import wandb

from . import diagnosis, pages
from .report import Report, known

TIMELINE = (
    *("elapsed_seconds", "allocated_bytes", "reserved_bytes", "change_bytes"),
    *("device_used_bytes", "utilization_percent", "host_memory_bytes"),
)
SIZES = ("memory_allocated_bytes", "memory_reserved_bytes", "memory_change_bytes")
ALERT_COLUMNS = ("timestamp_s", "event_type", "context", *SIZES, "job_id", "rank")
POINT_COLUMNS = (
    *("sample_index", "elapsed_seconds", "event_type", *SIZES),
    *("device_used_bytes", "utilization_percent", "context", "rank"),
)
FINDING_COLUMNS = (
    *("kind", "confidence", "summary", "advice", "host", "rank", "pid", "scope"),
    *("file", "line", "function", "bytes", "bytes_per_s"),
)
TENSOR_COLUMNS = ("name", "storage_ptr", "tensor_count", "total_size_bytes", "shape", "dtype")
# A folder of Stormlog's is known by a file that it has.
STORMLOG_FOLDERS = {
    "diagnostic_summary.json": "stormlog-diagnose",
    "events.json": "stormlog-oom-dump",
    "segment-*.jsonl": "stormlog-telemetry-sink",
}
DASHBOARD_FILE = "stormlog_tracking_dashboard.html"
ATTRIBUTION_FILE = "stormlog_attribution.html"


def _prefixed(values: dict[str, Any], prefix: str = "stormlog_") -> dict[str, Any]:
    return {prefix + key: value for key, value in known(values).items()}


def _table(columns: tuple[str, ...], rows: list[dict[str, Any]]) -> Any:
    data = [[row.get(column.removeprefix("memory_")) for column in columns] for row in rows]
    # Checking the type of every cell would take seconds.
    return wandb.Table(columns=list(columns), data=data, allow_mixed_types=True) if rows else None


def _plot(report: Report, title: str, *keys: str) -> Any:
    series = {key: [p for p in report.points if p[key] is not None] for key in keys}
    series = {key: points for key, points in series.items() if points}
    if not series:
        return None
    return wandb.plot.line_series(
        xs=[[point["elapsed_seconds"] for point in points] for points in series.values()],
        ys=[[point[key] for point in points] for key, points in series.items()],
        keys=list(series),
        title=title,
        xname="Elapsed Seconds",
    )


def _panels(report: Report) -> dict[str, Any]:
    lines = report.given.get("attribution", [])
    return {
        "alerts": _table(ALERT_COLUMNS, report.alerts()),
        "findings": _table(FINDING_COLUMNS, report.verdict["findings"]),
        "memory_timeline_table": _table(POINT_COLUMNS, report.points),
        "memory_timeline_plot": _plot(report, "Stormlog Memory Timeline", *pages.COLOURS),
        "memory_utilization_plot": _plot(
            report, "Stormlog Memory Utilization", "utilization_percent"
        ),
        "tracking_dashboard": wandb.Html(pages.dashboard(report), inject=False),
        "tensor_attribution": _table(TENSOR_COLUMNS, lines),
        "attribution_html": wandb.Html(pages.attribution(lines), inject=False) if lines else None,
    }


def _kind_of(form: str, file: Path) -> str:
    if form != "stormlog":
        return "floodline-recording" if form == "floodline" else f"floodline-{form}"
    if (file.parent / "manifest.json").exists() or file.match("segment-*.jsonl"):
        for pattern, kind in STORMLOG_FOLDERS.items():
            if any(file.parent.glob(pattern)):
                return kind
    return "stormlog-track-output"


def input_files(report: Report) -> dict[str, list[Path]]:
    """What was read, by the type of its artifact. Of a recording, that is one run."""
    found: dict[str, list[Path]] = {}
    for source in report.given["inputs"]:
        for path in (Path(os.path.abspath(name)) for name in source["files"]):
            files = [path]
            if path.is_dir():
                run = path / source["run"]
                files = sorted(file for file in (run if run.is_dir() else path).iterdir())
                if report.flag("log-attribution"):
                    found.setdefault("stormlog-attribution", []).extend(path.glob("torch-*.pickle"))
            found.setdefault(_kind_of(source["format"], path), []).extend(files)
    if "outputs" in report.given:  # the recording was only a means, and has the job's output
        found = {kind: files for kind, files in found.items() if kind == "stormlog-attribution"}
    for path in (Path(os.path.abspath(name)) for name in report.given.get("outputs", [])):
        files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
        kind = _kind_of("stormlog", path / "any") if path.is_dir() else "stormlog-track-output"
        found.setdefault(kind, []).extend(files)
    return {kind: [file for file in files if file.is_file()] for kind, files in found.items()}


def _log_artifacts(run: Any, report: Report) -> None:
    texts = {
        "stormlog-tracking-dashboard": (DASHBOARD_FILE, pages.dashboard(report)),
        "floodline-verdict": ("verdict.json", json.dumps(report.verdict, indent=2)),
    }
    if lines := report.given.get("attribution"):
        texts["stormlog-attribution"] = ATTRIBUTION_FILE, pages.attribution(lines)
    inputs = {kind: files for kind, files in input_files(report).items() if files}
    for kind in [*texts, *(kind for kind in inputs if kind not in texts)]:
        artifact = wandb.Artifact(name=f"{kind}-{report.slug}", type=kind)
        if kind in texts:
            with artifact.new_file(texts[kind][0], "w", encoding="utf-8") as out:
                out.write(texts[kind][1])
        files = inputs.get(kind, [])
        root = os.path.commonpath([file.parent for file in files]) if files else ""
        for file in files:
            artifact.add_file(str(file), name=str(file.relative_to(root)))
        run.log_artifact(artifact)


def log(run: Any, report: Report) -> None:
    run.define_metric("stormlog_timeline_*", step_metric="stormlog_timeline_elapsed_seconds")
    for point in report.points:
        run.log(_prefixed({key: point[key] for key in TIMELINE}, "stormlog_timeline_"))
    figures, suggestions = diagnosis.read(input_files(report).get("stormlog-diagnose", []))
    table = _table(("index", "suggestion"), suggestions)
    run.log(_prefixed(_panels(report) | {"diagnostic_suggestions": table}))
    summary = report.summary() | figures
    if report.flag("log-attribution"):
        lines = report.given["attribution"]
        summary.update(tensor_attribution_rows=len(lines), attribution_history_recorded=bool(lines))
    if report.flag("log-artifacts"):
        summary["tracking_dashboard_file"] = DASHBOARD_FILE
        if report.given.get("attribution"):
            summary["attribution_html_file"] = ATTRIBUTION_FILE
        _log_artifacts(run, report)
    run.summary.update(_prefixed(summary))
