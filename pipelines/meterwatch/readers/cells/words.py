"""The usual words for the direction of energy, for a meter's channels and for quality."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from meterwatch.settings.reading import Direction, Quality

UNIT = re.compile(
    r"(?<![a-z0-9])(?:(kilo|mega|k|m)[ _-]?)?(?:watts?|w)[ _-]?(hours?|hrs?|h)?(?![a-z0-9])"
    r"|(k)w(h)?$|w(h)$"
)
REACTIVE = r"(?i)^([km]?va(rh?|h)?|(\w+#)?[qk][0-9])$|reactive|apparent|\([km]?va(rh?|h)?\)"

_IMPORT = (
    "import(?:s|ed)?|consumption|consumed|delivered|forward|offtake|afname|bezug|verbrauch|"
    "consommation|soutirage|consumo"
)
EXPORT = (
    "export(?:s|ed)?|received|reverse|feedin|returned|injection|injected|injectie|surplus|"
    "einspeisung|teruglevering|excedentes?"
)
GENERATION = "generation|generated|production|solar"
_PART = (
    r"general|controlled(?:load)?\d?|(?:off|on|mid|super|part)*peak|shoulder|day|night|dag|nacht|"
    r"(?:t|tariff|rate|l|phase)\d|phase[abc]|ht|nt"
)
_FILLER = "active|energy|electricity|electric|interval|usage|use|supply|tariff|rate"
_PHRASE = re.compile(
    f"(?P<use>{_IMPORT})|(?P<export>{EXPORT}|{GENERATION})|(?P<part>{_PART})|{_FILLER}"
)
_NEM12_SUFFIX = re.compile(r"(?:\w+#)?([eb]\d)")
# IEC 62056 codes for all tariffs together, and the signs that go with them.
_CODES = {"a+": False, "180": False, "1290": False, "a-": True, "280": True, "2290": True}

ESTIMATE = r"(?i)estim|substitut|interpolat|extrapolat|gesch(ä|ae)tzt|ersatzwert|geschat|stimat"
_QUALITIES: dict[Quality, str] = {
    "estimated": r"e|est|s|sub|f|[efs]\d\d|edited|derived|projected|calculated|provisional",
    "actual": r"|0|a|act|actual(read(ing)?)?|measured|metered|r|read|real|réel(le)?|reale|ok|"
    r"good|valid|validated|verified|gemessen|wahrerwert|gemeten|uitgelezen",
    "missing": r"n|missing|nodata",
}
_YES, _NO = "1|true|t|yes|y|x|ja|oui|si|sí|sim", "0|false|f|no|n|nein|nee|non|não"


class Flow(NamedTuple):
    direction: Direction
    part: str = ""  # the tariff, phase or circuit, if it names one


def squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def word(text: str) -> str:
    """Without letter case and punctuation. A sign stays, since A+ is not A-."""
    return squashed(text) + "".join(re.findall(r"^[-+*]|(?<=\w)[-+]$", text.strip()))


@lru_cache(maxsize=10_000)
def flow_in(text: str) -> Flow | None:
    """What a cell or a header such as "Import T1 (kWh)" measures, if every word of it is known."""
    if re.search(REACTIVE, text):
        return Flow("ignore")
    text = re.sub(r"\(([abc])\)", r"phase\1", UNIT.sub("", text.casefold())).strip(" ()[]_")
    if suffix := _NEM12_SUFFIX.fullmatch(text):
        return Flow("export" if suffix[1][0] == "b" else "import", suffix[1])
    text = re.sub(r"^1-\d+:", "", text)  # an OBIS code's medium and channel
    if word(text) in _CODES:
        return Flow("export" if _CODES[word(text)] else "import")
    found = list(_PHRASE.finditer(name := squashed(text)))
    kinds = {each.lastgroup for each in found}
    if not found or "".join(each[0] for each in found) != name or {"use", "export"} <= kinds:
        return None
    if kinds == {None} and "us" not in name:  # fillers alone say nothing, but "usage" does
        return None
    part = "".join(each["part"] or "" for each in found)
    return Flow("export" if "export" in kinds else "import", part)


def quality_in(text: str, yes_or_no: bool = False) -> Quality | None:
    """With `yes_or_no`, the column's header asks whether the reading is estimated."""
    name = word(text)
    if yes_or_no and re.fullmatch(f"{_YES}|{_NO}", name):
        return "estimated" if re.fullmatch(_YES, name) else "actual"
    if re.search(ESTIMATE, text):
        return (
            "actual"
            if re.search(rf"(?i)\b(not?|non|nicht)\W*({ESTIMATE[4:]})", text)
            else "estimated"
        )
    return next((each for each, words in _QUALITIES.items() if re.fullmatch(words, name)), None)
