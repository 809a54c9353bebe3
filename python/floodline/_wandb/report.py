"""A run in the terms of Stormlog's keys, which are given here without their prefix."""

from __future__ import annotations

import re
import uuid
from typing import Any

MOST_ALERTS = 250
JOB_ID_KEYS = ("job_id", "env.SLURM_JOB_ID", "env.PBS_JOBID", "env.LSB_JOBID")
SESSION_STATES = {"running": "running", "incomplete": "interrupted"}
HEALTH = ("healthy", "degraded", "unhealthy")


def known(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def ratio(part: float | None, whole: float | None, scale: float = 1) -> float | None:
    return scale * part / whole if part is not None and whole else None


class Report:
    def __init__(self, given: dict[str, Any], verdict: dict[str, Any]) -> None:
        self.given, self.verdict = given, verdict
        self.subject = given["subject"]
        self.identity = self.subject["job"] | self.subject["process"] | given["added_summary"]
        self.rank = self.identity.get("rank")
        job_ids = (self.identity[key] for key in JOB_ID_KEYS if key in self.identity)
        job_id = next(job_ids, None)
        self.job_id = None if job_id is None else str(job_id)
        self.session = self._session()
        self.slug = re.sub(r"[^A-Za-z0-9._-]+", "-", self.session)[:64]
        self.points = [self._complete(point) for point in given["timeline"]]
        self._mark_points()

    def _session(self) -> str:
        """Names are made from its first digits, which in a run's id are only the date."""
        run = self.verdict["job"]["run"] or ""
        made = uuid.uuid5(uuid.NAMESPACE_URL, " ".join([run, *self.verdict["hosts"][:1]]))
        return str(self.identity.get("session_id") or made)

    def option(self, name: str) -> str | None:
        return (self.given["options"][f"wandb-{name}"] or "").strip() or None

    def flag(self, name: str) -> bool:
        return self.given["options"][f"wandb-{name}"] is not None

    def _complete(self, point: dict[str, Any]) -> dict[str, Any]:
        """Stormlog fills all three sizes from whichever it has."""
        kind = self.subject["kind"]
        if kind != "allocator":
            size = point["host_memory_bytes" if kind == "job" else "device_used_bytes"]
            point.update(allocated_bytes=size, reserved_bytes=size, device_used_bytes=size)
        elif point["device_used_bytes"] is None and point["allocated_bytes"] is not None:
            point["device_used_bytes"] = max(point["allocated_bytes"], point["reserved_bytes"] or 0)
        share = ratio(point["device_used_bytes"], self.subject["total_bytes"], 100)
        return point | {"utilization_percent": share}

    def _mark_points(self) -> None:
        before = None
        for index, point in enumerate(self.points):
            size = point["allocated_bytes"]
            change = None if size is None else size - (size if before is None else before)
            point.update(sample_index=index, change_bytes=change, rank=self.rank)
            point.update(event_type="sample", context=None)
            before = size
        sized = [point for point in self.points if point["allocated_bytes"] is not None]
        self.peak = max(sized, key=lambda point: point["allocated_bytes"], default=None)
        if self.peak:
            self.peak.update(event_type="peak", context=f"The peak of {self.subject['name']}")

    def alerts(self) -> list[dict[str, Any]]:
        """The latest, and the peak."""
        if self.given["added_alerts"] is not None:
            return list(self.given["added_alerts"])
        ranks = {(p["host"], p["pid"]): p["rank"] for p in self.verdict["processes"]}
        rows: list[dict[str, Any]] = [
            self._complete(alert) | {"rank": ranks.get((alert["host"], alert["pid"]))}
            for alert in self.given["alerts"]
        ]
        if self.peak:
            rows = [*rows[1 - MOST_ALERTS :], self.peak]
        start = self.verdict["job"]["start_unix_s"] or 0
        rows.sort(key=lambda row: row["elapsed_seconds"])
        return [
            row | {"timestamp_s": start + row["elapsed_seconds"], "job_id": self.job_id}
            for row in rows
        ]

    def _backend(self) -> str:
        if self.subject["kind"] == "job":
            return "cpu"
        by_vendor = "rocm" if self.subject["device"].get("vendor") == "amd" else "cuda"
        return str(self.subject["allocator"].get("platform", by_vendor))

    def summary(self) -> dict[str, Any]:
        job, memory = self.verdict["job"], self.verdict["memory"]
        counts = self.given["counts"] | self.given["added_summary"]
        findings, duration = self.verdict["findings"], job["duration_s"]
        sources = sorted(self.verdict["sources"], key=lambda s: HEALTH.index(s["state"]))
        worst = sources[-1] if sources else {}
        current = counts.get("current_memory_allocated_bytes")
        stormlogs = {
            "peak_memory_bytes": self.subject["peak_bytes"],
            "memory_utilization_percent": ratio(current, self.subject["total_bytes"], 100),
            "tracking_duration_seconds": duration,
            "allocations_per_second": ratio(counts.get("total_allocations"), duration),
            "bytes_allocated_per_second": ratio(counts.get("total_allocation_bytes"), duration),
            "history_dropped_events": self.verdict["lost_events"],
            "chart_point_count": len(self.points),
            "backend": self._backend(),
            "collector_health_status": worst.get("state"),
            "collector_last_error": worst.get("reason"),
            "session_id": self.session,
            "session_source": self.identity.get("imported_from", "floodline"),
            "session_status": SESSION_STATES.get(job["status"], "completed"),
            "job_id": self.job_id,
            **{key: self.identity.get(key) for key in ("rank", "local_rank", "world_size")},
        }
        ours = {
            "timeline_subject": self.subject["name"],
            "command": job["command"],
            "job_status": job["status"],
            "job_exit_code": job["exit_code"],
            "job_signal": job["signal"],
            "host_peak_memory_bytes": memory["peak_bytes"],
            "host_memory_limit_bytes": memory["limit_bytes"],
            "suggested_request_bytes": memory["suggested_request_bytes"],
            "finding_count": len(findings),
            "top_finding": findings[0]["summary"] if findings else None,
        }
        return known(counts | stormlogs | ours | self.given["added_summary"])
