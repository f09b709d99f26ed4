"""What one request may hold, and the environment variables that the service reads."""

MAX_BODY_BYTES = 16 * 2**20
MAX_FORM_BYTES = 2**18
"""Of a body sent to the console or to MLflow's pages."""
MAX_METERS = 1000
MAX_READINGS = 2_000_000
"""Over all of a request's meters, nulls included."""
MAX_ROWS = 100_000
"""Of feeder days, or of one meter's events."""
MAX_BILLS = 1000
"""For one meter."""
MAX_INSPECTIONS = 1000
MAX_ATTRIBUTES = 100
"""Different names, over all of a request's meters."""
MAX_TEXT = 256
"""Characters in an id, a code, or an attribute's name or value."""
FIRST_YEAR, LAST_YEAR = 1971, 2199
UPLOAD_SECONDS = 30

TOKEN_VARIABLE = "METERWATCH_API_TOKEN"
PROXY_SECRET_VARIABLE = "METERWATCH_PROXY_SECRET"
MLFLOW_SOCKET_VARIABLE = "METERWATCH_MLFLOW_SOCKET"
WORKSPACE_VARIABLE = "METERWATCH_WORKSPACE"
