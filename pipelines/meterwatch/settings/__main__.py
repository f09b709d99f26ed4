"""Prints docs/settings.md: `python -m meterwatch.settings`."""

import json

from meterwatch.settings import Settings
from meterwatch.settings.section import Section

INTRODUCTION = """\
# Settings

They live in the workspace's `params.yaml`. A key that is left out keeps its default, and an unknown
one is refused. Secrets and shared servers are set by [variables](deployment.md#variables)
instead, since git tracks this file. `python -m meterwatch.settings` prints this page.
"""


def reference(section: Section) -> str:
    rows, inner = ["| key | default | meaning |", "|---|---|---|"], []
    defaults = section.model_dump(mode="json")
    for key, field in type(section).model_fields.items():
        if isinstance(field.default, Section):
            inner.append(f"## `{key}`\n\n{reference(field.default)}")
        else:
            meaning = " ".join((field.description or "").split())
            rows.append(f"| `{key}` | `{json.dumps(defaults[key])}` | {meaning} |")
    return "\n\n".join(["\n".join(rows), *inner])


if __name__ == "__main__":
    print(f"{INTRODUCTION}\n{reference(Settings())}")
