"""From format 2, which kept records in files, to format 3, which keeps them in one database."""

import shutil

from meterwatch.migrations.ingest_records import import_ingest_records, list_ingest_record_files
from meterwatch.migrations.lead_files import import_lead_files, list_lead_files
from meterwatch.migrations.pipeline_file import replace_in_pipeline
from meterwatch.migrations.record_files import import_record_files, list_record_files
from meterwatch.settings.workspace import Workspace
from meterwatch.state.database import begin_write
from meterwatch.state.upgrades import register_upgrade
from meterwatch.store import batches
from meterwatch.store.manifest import MANIFEST

_PIPELINE_CHANGES = {
    '["code.examples_${item}",': '[outcomes, "code.examples_${item}",',
    '["code.model_${item}",': '[outcomes, "code.model_${item}",',
}


def upgrade_format_2(workspace: Workspace) -> None:
    replace_in_pipeline(workspace, _PIPELINE_CHANGES)
    (workspace.store / MANIFEST).unlink(missing_ok=True)  # so that derived tables are made again
    batches.refresh(workspace)
    with begin_write(workspace) as connection:
        if register_upgrade(connection, 3):
            import_lead_files(connection, workspace)
            import_record_files(connection, workspace)
            import_ingest_records(connection, workspace)
    listings = (list_lead_files, list_record_files, list_ingest_record_files)
    for path in [path for list_files in listings for path in list_files(workspace)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
