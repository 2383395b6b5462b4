"""The quality summary, as JSON for scripts."""

import json

from tidprof.profile.model import Profile, Thread
from tidprof.profile.quality import Quality, combine, profile_rate, quality_by_thread
from tidprof.profile.waits import WAIT_CAUSES, WAIT_KINDS

# Rises only when a key is removed or changes its meaning.
VERSION = 1


def render(profile: Profile) -> bytes:
    threads = quality_by_thread(profile)
    summary = {
        "version": VERSION,
        "mode": profile.mode,
        "start_unix_seconds": profile.start_ns / 1e9,
        "duration_seconds": profile.duration_ns / 1e9,
        "rate_hz": profile_rate(profile),
        "imported": profile.is_imported,
        "accounted": profile.is_accounted,
        "sources": sorted(profile.sources),
        "lost": dict(sorted(profile.lost.items())),
        "problems": dict(sorted(profile.problems.items())),
        "notes": profile.notes,
        "total": {
            **_figures(combine(threads.values())),
            "lost_samples": profile.lost.total(),
            "stolen_seconds": profile.stolen_ns / 1e9,
        },
        "threads": [describe_thread(thread) | _figures(each) for thread, each in threads.items()],
    }
    return (json.dumps(summary, indent=2, ensure_ascii=False) + "\n").encode()


def describe_thread(thread: Thread) -> dict[str, object]:
    return {
        "pid": thread.pid,
        "tid": thread.tid,
        "process": thread.process,
        "thread": thread.name,
        "main": thread.is_main,
        "executable": thread.executable,
        "subject": thread.subject,
        **{label: text for label, text in thread.container_name._asdict().items() if text},
    }


def _figures(quality: Quality) -> dict[str, object]:
    return {
        "samples": quality.samples,
        "sampled_cpu_seconds": quality.on_cpu_ns / 1e9,
        "off_cpu_seconds": quality.waited_ns.total() / 1e9,
        "wait_seconds": {key: quality.waited_ns[name] / 1e9 for name, key in WAIT_KINDS.items()},
        "wait_cause_seconds": {
            key: quality.caused_ns[name] / 1e9 for name, key in WAIT_CAUSES.items()
        },
        "accounted_cpu_seconds": quality.accounted_ns / 1e9,
        "whole_stacks": quality.whole_stacks,
        "cut_stacks": dict(sorted(quality.cut_stacks.items())),
        "frame_pointer_stacks": quality.frame_pointer_stacks,
        "named_frames": quality.named_frames,
        "unnamed_frames": quality.unnamed_frames,
        "language_missing_seconds": quality.language_missing_ns / 1e9,
        "uncertain_leaf_seconds": quality.uncertain_ns / 1e9,
    }
