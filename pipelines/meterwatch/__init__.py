"""Find electricity theft and false data injection in meter readings."""

import os

__version__ = "0.3.0"

# Each tool reads its switch when it is imported, and child processes inherit them.
USAGE_REPORTING_OFF = {
    "DO_NOT_TRACK": "1",
    "BENTOML_DO_NOT_TRACK": "True",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
for _name, _value in USAGE_REPORTING_OFF.items():
    os.environ.setdefault(_name, _value)

# By default OpenMP's idle threads spin, which makes training many times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
