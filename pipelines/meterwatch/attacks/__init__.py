"""Tampering and innocent changes, as plain functions on a (days, slots) block of kWh."""

from meterwatch.attacks.block import Change
from meterwatch.attacks.injector import Injection, alter, carried, inject, resolution_of, rounded
from meterwatch.attacks.papers import ATTACKS
from meterwatch.attacks.wider import WIDER, every_attack, family_of

__all__ = [
    "ATTACKS",
    "WIDER",
    "Change",
    "Injection",
    "alter",
    "carried",
    "every_attack",
    "family_of",
    "inject",
    "resolution_of",
    "rounded",
]
