"""Fills a template. Everything is escaped, and a browser runs only our own style and script."""

import base64
import hashlib
import math
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from meterwatch.pages import words


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def console_policy() -> str:
    """The console's Content-Security-Policy. A saved page carries its own."""
    return (
        f"{_policy(_asset('page.css', 'console/console.css'), _asset('console/console.js'))}; "
        "form-action 'self'; connect-src 'self'; frame-ancestors 'none'"
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    policy = f"{_policy(_asset('page.css'), _asset('sort.js'))}; form-action 'none'"
    environment.globals |= {"asset": _asset, "policy": policy, "SOURCES": words.SOURCES}
    environment.filters |= {
        "figure": _figure,
        "words": words.words,
        "attack": words.attack,
        "status": words.status,
        "person": words.person,
        "counted": words.counted,
    }
    return environment


@cache
def _asset(*names: str) -> Markup:
    folder = files(__package__) / "templates"
    return Markup("".join((folder / name).read_text("utf-8") for name in names))


def _policy(style: str, script: str) -> str:
    return (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'"
    )


def _figure(value: float | None, spec: str = ",") -> str:
    """`spec` is Python's, or `chance`, which never rounds a probability to a certainty."""
    if value is None or math.isnan(value):
        return "–"
    if spec == "chance":
        return ">99%" if value > 0.99 else "<1%" if value < 0.01 else f"{value:.0%}"
    return format(value, spec).replace("-", "−")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
