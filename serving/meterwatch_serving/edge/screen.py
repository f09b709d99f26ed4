"""The loop: take in readings, screen them, and deliver what is escalated."""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from meterwatch.errors import MeterwatchError, unknown
from meterwatch_serving.edge import rules
from meterwatch_serving.edge.client import EndpointClient, EndpointDownError, MeterRefusedError
from meterwatch_serving.edge.rules import DAY
from meterwatch_serving.edge.state import Meter, State, open_state
from meterwatch_serving.edge.stream import Reading, batches, parse

RULES = ("paper", "calibrated")
RETRY_SECONDS = 2
MAX_COMPLAINTS = 20


def run(endpoint: str, state_path: Path, rule: str, limit: float) -> None:
    """Screen standard input until it ends, and print each verdict as a line of JSON."""
    if rule not in RULES:
        raise unknown("rule", rule, RULES)
    client = EndpointClient(endpoint)
    with open_state(state_path) as state:
        screen = Screen(state, client, rule, limit)
        for lines in batches(sys.stdin.fileno(), RETRY_SECONDS):
            screen.take(lines)
            if time.monotonic() >= screen.retry_at:
                screen.deliver()
        screen.deliver()
        _say(
            f"Screened {screen.screened:,} readings, skipped {screen.skipped:,} lines, "
            f"and got {screen.verdicts:,} verdicts."
        )
        if held := len(state.held()):
            _say(f"{held:,} escalations wait in {state_path}, and go out on the next run.")
    if screen.skipped and not screen.screened:
        raise MeterwatchError("No line held a reading. docs/edge.md shows their form.")


class Screen:
    def __init__(self, state: State, client: EndpointClient, rule: str, limit: float) -> None:
        self._state, self._client, self._limit = state, client, limit
        self._apply_rule = self._by_paper if rule == "paper" else self._by_calibrated
        self._line = self.screened = self.skipped = self.verdicts = 0
        self.retry_at = 0.0

    def take(self, lines: Iterable[bytes]) -> None:
        """One bad line must not stop a device that nobody is watching."""
        for line in lines:
            self._line += 1
            if not line.strip():
                continue
            try:
                if (reading := parse(line)).kwh is not None:
                    self._apply_rule(self._state.add(reading), reading)
                self.screened += 1
            except MeterwatchError as error:
                self.skipped += 1
                if self.skipped <= MAX_COMPLAINTS or self.skipped % 10_000 == 0:
                    _say(f"Skipped line {self._line} ({self.skipped:,} so far): {error}.")
        self._state.save()

    def deliver(self) -> None:
        """A meter is released only after its verdict is printed, so a crash loses none."""
        for meter in self._state.held():
            started = time.monotonic()
            try:
                verdict = self._client.verdict(meter, self._state.window(meter))
                print(json.dumps(verdict), flush=True)
                self.verdicts += 1
            except MeterRefusedError as refusal:
                _say(f"The endpoint refused meter {meter.meter_id!r}: {refusal}")
            except EndpointDownError as error:
                if not self.retry_at:
                    _say(f"The endpoint is not answering ({error}). Holding escalations.")
                self._state.postpone(meter)
                self._state.save()
                # The stream gets most of the time, even if each try hangs until its timeout.
                self.retry_at = time.monotonic() + RETRY_SECONDS + 4 * (time.monotonic() - started)
                return
            self.retry_at = 0.0
            self._state.release(meter)
            self._state.save()

    def _by_paper(self, meter: Meter, reading: Reading) -> None:
        """Screens every reading, but escalates a meter once a day at most."""
        if (day := reading.second // DAY) > meter.screened_day:
            week = self._state.same_time(meter, reading.second)
            if len(week) > rules.WEEK_DAYS and rules.paper_escalates(week):
                self._state.screened(meter, day)
                self._state.hold(meter)

    def _by_calibrated(self, meter: Meter, reading: Reading) -> None:
        """Screens each day once: at its last reading, or if that is missing at the next one."""
        step = min(reading.second - meter.latest, DAY)
        if step <= 0 or (reading.second + step) // DAY - 1 <= meter.screened_day:
            return
        seconds, kwh, _ = self._state.window(meter)
        last_day = (reading.second + rules.usual_step(seconds)) // DAY - 1
        if last_day > meter.screened_day:
            self._state.screened(meter, last_day)
            over = seconds // DAY <= last_day
            if rules.fall(rules.day_levels(seconds[over], kwh[over])) > self._limit:
                self._state.hold(meter)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
