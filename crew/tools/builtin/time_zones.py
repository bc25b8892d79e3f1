"""`convert_time`: time zone conversion with the IANA database."""

import re
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, Field

from crew.tools.tool import Tool, ToolContext, ToolError

_OFFSET = re.compile(r"(?:utc|gmt)?_?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?")


class Conversion(BaseModel, frozen=True, extra="forbid"):
    to_zone: str = Field(max_length=64, description="An IANA zone, such as Asia/Tokyo, or UTC+2.")
    from_zone: str = Field(default="UTC", max_length=64, description="The zone that `time` is in.")
    time: str | None = Field(
        default=None, max_length=40, description="2027-03-14 15:30, or 15:30 for today; else now."
    )


@cache
def _load_zone_names() -> dict[str, str]:
    """Map lowercase zone and city names to zones. `EST` and the like ignore DST and are omitted."""
    names = sorted(name for name in available_timezones() if "/" in name or name in ("UTC", "GMT"))
    cities = {name.rpartition("/")[2].lower(): name for name in reversed(names)}
    return cities | {name.lower(): name for name in names}


def _parse_zone(name: str, argument: str) -> tzinfo:
    key = name.strip().lower().replace(" ", "_")
    # Before the names, since the database's `Etc/GMT+2` is two hours behind.
    if offset := _OFFSET.fullmatch(key):
        delta = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(delta if offset[1] == "+" else -delta)
    if key not in _load_zone_names():
        raise ToolError(f"`{argument}` should be an IANA time zone, such as America/New_York.")
    return ZoneInfo(_load_zone_names()[key])


def _parse_datetimes(text: str | None, zone: tzinfo) -> list[datetime]:
    """Parse `text` in `zone`. Return two values if the end of DST makes it ambiguous."""
    now = datetime.now(zone)
    if not text or text.lower() == "now":
        return [now]
    if re.match(r"\d\d?:", text):
        moment = datetime.combine(now, time.fromisoformat(re.sub(r"^(?=\d:)", "0", text)))
    else:
        moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        return [moment]
    first, second = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != moment:
        raise ToolError(f"That time does not exist in {zone}: the clocks go forward over it.")
    return [first] if first.utcoffset() == second.utcoffset() else [first, second]


def _format_datetime(moment: datetime) -> str:
    offset = f"{moment:%z}"
    return (
        f"{moment:%H:%M on %A} {moment.day} {moment:%B %Y} in {moment.tzinfo} "
        f"(UTC{offset[:3]}:{offset[3:5]})"
    )


async def _convert_time(conversion: Conversion, _: ToolContext) -> str:
    source, target = (
        _parse_zone(conversion.from_zone, "from_zone"),
        _parse_zone(conversion.to_zone, "to_zone"),
    )
    try:
        moments = _parse_datetimes((conversion.time or "").strip(), source)
        lines = [
            f"{_format_datetime(moment)} is {_format_datetime(moment.astimezone(target))}."
            for moment in moments
        ]
    except ValueError, OverflowError:
        raise ToolError("`time` should look like 2027-03-14 15:30 or 15:30.") from None
    warnings = ["That time occurs twice, as the clocks go back."] if len(lines) > 1 else []
    return "\n".join(warnings + lines)


TIME_ZONE_TOOL = Tool(
    name="convert_time",
    description="Tell the present time in a time zone, or convert a time between zones.",
    arguments=Conversion,
    run=_convert_time,
    read_only=True,
)
