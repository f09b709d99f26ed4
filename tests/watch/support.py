from dataclasses import dataclass, replace
from html.parser import HTMLParser

import numpy as np

from meterwatch.core.files import write_json
from meterwatch.data.readings import DAY, Readings, offsets_of
from meterwatch.monitor.reference import build_reference
from meterwatch.settings import Settings
from meterwatch.simulate import simulate_fleet
from meterwatch.trained import REFERENCE
from meterwatch.training.local import train_in_memory

METERS, WEEKS = 100, 10
SETTINGS = Settings.model_validate(
    {"interval": {"examples": 1500}, "history": {"injected_examples": 1000}}
)
MARKUP = '<img src=x onerror="alert(1)">'


def trained_on(fleet, detector, model, folder):
    trained = train_in_memory(fleet, SETTINGS, detector, model, folder, trials=1)
    write_json(folder / REFERENCE, build_reference(fleet, trained, SETTINGS))
    trained.seal()
    return replace(trained, version=1)


@dataclass
class Altered:
    """A real model whose scores pass through a function."""

    model: object
    alter: object

    def judge(self, cases):
        return self.alter(self.model.judge(cases))

    def __getattr__(self, name):
        return getattr(self.model, name)


def altered(trained, alter):
    return replace(trained, model=Altered(trained.model, alter))


def newcomers(meters=36, weeks=WEEKS, prefix="NEW", **options):
    return simulate_fleet(meters, weeks, **{"prefix": prefix, "thieves": 0} | options).readings


def times(readings, factors):
    """`factors` is one number, or one per meter."""
    each = np.broadcast_to(factors, len(readings))
    return replace(readings, kwh=readings.kwh * np.repeat(each, readings.counts))


def series(kwh, interval, start=20_000 * DAY, meter_id="A"):
    """One meter. A NaN becomes a gap."""
    kwh = np.asarray(kwh, float).ravel()
    read = np.flatnonzero(~np.isnan(kwh))
    offsets = offsets_of([len(read)])
    return Readings([meter_id], np.array([interval]), offsets, start + read * interval, kwh[read])


class Page(HTMLParser):
    """A page as a browser would take it apart."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(html[html.index("<body>") :])

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.pieces.append(data)

    @property
    def text(self):
        return " ".join(" ".join(self.pieces).split())

    def find(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    def is_inert(self):
        """Whether nothing in it can load or run anything, our one script aside."""
        names = {name for _, attributes in self.elements for name in attributes}
        active = {name for name in names if name in ("src", "href") or name.startswith("on")}
        return not active and len(self.find("script")) <= 1
