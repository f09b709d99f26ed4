"""From a body's bytes to a request, in one pass. FastAPI's two are slower, and less strict."""

from pydantic import BaseModel, ValidationError

from meterwatch_serving.replies import Fault, RefusalError

MAX_FAULTS_LISTED = 100


def parse[Parsed: BaseModel](model: type[Parsed], body: bytes) -> Parsed:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        # Lists stop at their first fault, but each unknown key is a fault of its own.
        if error.error_count() > MAX_FAULTS_LISTED:
            raise RefusalError(400, "It has too many unknown or faulty fields.") from None
        faults = error.errors(include_input=False)
        raise RefusalError.malformed(
            [Fault(loc=list(each["loc"]), msg=each["msg"]) for each in faults]
        ) from None
