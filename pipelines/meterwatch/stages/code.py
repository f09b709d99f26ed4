"""A hash of the code that each stage runs, found by following its imports.

DVC cannot depend on the installed package itself: its path would end up in dvc.lock.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import EntryPoint
from pathlib import Path

import meterwatch
from meterwatch.core import plugins
from meterwatch.core.files import file_hash, hash_of
from meterwatch.detectors import catalog

LIBRARY = Path(meterwatch.__file__).parent
STAGES = {
    "plan": "meterwatch.stages.plan:write_plan",
    "read": "meterwatch.store.batches:refresh",
    "examples": "meterwatch.stages.examples:write_examples",
    "model": "meterwatch.stages.model:write_model",
}


def code_hashes() -> dict[str, str]:
    """By stage, as `read` or `model_interval`. `trials_interval` is the code that tunes."""
    entries = {stage: target.partition(":")[0] for stage, target in STAGES.items()}
    hashes = {"read": _hash([entries["read"]], plugins.offered(plugins.READERS).values())}
    attacks = plugins.offered(plugins.ATTACKS).values()
    per_detector = {stage: entries[stage] for stage in ("examples", "model")}
    for step, module in (per_detector | {"trials": "meterwatch.training.tune"}).items():
        for name in catalog.DETECTORS:
            added = [*catalog.added_models(name).values(), *attacks]
            hashes[f"{step}_{name}"] = _hash([module, *catalog.modules_of(name)], added)
    return hashes


def _hash(modules: Iterable[str], added: Iterable[EntryPoint] = ()) -> str:
    found: set[Path] = set()
    waiting = [path for module in modules for path in _files_of(module)]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _imported_by(path)
    own = {path.relative_to(LIBRARY).as_posix(): file_hash(path) for path in found}
    return hash_of(own, plugins.code_hash(added))


@cache
def _imported_by(path: Path) -> list[Path]:
    """Late imports count too. The library always imports itself as `from meterwatch... import`."""
    return [
        file
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("meterwatch")
        for alias in node.names
        for file in _files_of(f"{node.module}.{alias.name}")
    ]


def _files_of(dotted: str) -> Iterator[Path]:
    """The library's files that importing this name runs: its packages', and its own."""
    place = LIBRARY.parent
    for name in dotted.split("."):
        place /= name
        yield from filter(Path.is_file, [place / "__init__.py", place.with_suffix(".py")])
