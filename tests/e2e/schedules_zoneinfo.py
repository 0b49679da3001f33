"""Checks `schedule next` against a cron that ticks minute by minute on Python's zoneinfo."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)
# Changes at midnight, of half an hour, of two hours, backwards in summer, at negative times, and a skipped day.
CASES = [
    (zone, year)
    for zone in ["Europe/Amsterdam", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll", "Europe/Dublin",
                 "America/Nuuk", "Africa/Cairo", "Pacific/Chatham"]
    for year in [2027, 2051]  # the second is past the zone's table, where only its rule is left
] + [("Pacific/Apia", 2011), ("Africa/Casablanca", 2028)]
# The minutes and hours of each. One that starts with a star has no fixed time.
EXPRESSIONS = {
    "0,45 0-3,23 * * *": ({0, 45}, {0, 1, 2, 3, 23}),
    "*/20 1,2 * * *": ({0, 20, 40}, {1, 2}),
}


def days_with_a_change(zone, year):
    days = [datetime(year, 1, 1, tzinfo=timezone.utc) + n * DAY for n in range(365)]
    return [day for day in days if day.astimezone(zone).utcoffset() != (day + DAY).astimezone(zone).utcoffset()]


def firings(expression, zone, start, end):
    minutes, hours = EXPRESSIONS[expression]
    reached = start.astimezone(zone).replace(tzinfo=None)
    for now in (start + n * MINUTE for n in range(1, (end - start) // MINUTE)):
        wall = now.astimezone(zone).replace(tzinfo=None)
        passed = [reached + n * MINUTE for n in range(1, (wall - reached) // MINUTE + 1)]
        reached = max(reached, wall)
        if any(time.minute in minutes and time.hour in hours for time in ([wall] if expression[0] == "*" else passed)):
            yield now.strftime("%Y-%m-%dT%H:%M:%SZ")


def check(sandbatch, expression, zone, day):
    expected = list(firings(expression, zone, day - DAY, day + 2 * DAY))
    with open("zone.yaml", "w") as manifest:
        manifest.write(f'command: date\nschedule: {{cron: "{expression}", timezone: {zone.key}}}\n')
    printed = subprocess.check_output(
        [sandbatch, "schedule", "next", "zone.yaml", "--from", (day - DAY).isoformat(), "--count", str(len(expected))],
        text=True)
    seen = [line.split()[0] for line in printed.splitlines()]
    assert seen == expected, f"{expression} in {zone}: {sorted(set(seen) ^ set(expected))}"


for name, year in CASES:
    changes = days_with_a_change(ZoneInfo(name), year)
    assert changes, f"the clocks of {name} do not change in {year}"
    for change in changes:
        for text in EXPRESSIONS:
            check(sys.argv[1], text, ZoneInfo(name), change)
