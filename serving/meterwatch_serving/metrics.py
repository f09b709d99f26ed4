"""Prometheus metrics, beside BentoML's own counts and latencies of requests."""

from prometheus_client import Counter, Gauge

RESULTS = Counter("meterwatch_results", "Meters scored, by status (lead, clear...).", ["status"])
REFUSALS = Counter("meterwatch_refusals", "Requests refused, by HTTP status.", ["code"])
UNRECORDED = Counter("meterwatch_unrecorded", "Requests that could not be kept for monitoring.")
MODEL_VERSION = Gauge(
    "meterwatch_model_version",
    "The version that answers for each detector; 0 if none does.",
    ["detector"],
    multiprocess_mode="livemostrecent",
)
PROBLEMS = Gauge(
    "meterwatch_problems",
    "Things that keep the endpoint from following its workspace. GET / lists them.",
    multiprocess_mode="livemostrecent",
)
