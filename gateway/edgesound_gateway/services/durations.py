"""Text for durations, counts and close reasons, shared by pages and notifications."""

_ENDED_REASONS = ("quiet", "cleared", None)
_INTERRUPTIONS = {
    "stopped": "the recorder was stopped",
    "restart": "the recorder lost power or was restarted",
    "no_audio": "the recorder received no audio",
    "schedule": "the recorder's schedule paused listening",
    "battery": "the recorder paused listening to save its battery",
    "interrupted": "the recorder no longer reports it, as after a card swap or retirement",
}


def describe_interruption(reason: object) -> str | None:
    """None if an episode that closed with `reason` has ended. An unknown one is an interruption."""
    if reason in _ENDED_REASONS:
        return None
    return _INTERRUPTIONS.get(str(reason), "the recorder stopped listening for it")


def format_duration(seconds: float) -> str:
    for unit, unit_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def format_sound_count(rule: str, count: int) -> str:
    noun = "shot" if rule == "gunshot" else "sound"
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_age(seconds: float) -> str:
    return f"{format_duration(seconds)} ago"
