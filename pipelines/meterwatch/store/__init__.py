"""The workspace's data, read and checked: immutable parts behind a manifest."""

from meterwatch.store.snapshot import Store

__all__ = ["Store"]
