//! Gives a dataset's runs the private tables that a filter reads.

use anyhow::{Result, ensure};

use crate::model::ModuleRef;
use crate::snapshot::mirror::Mirror;
use crate::snapshot::{Kind, Selection, Snapshot};
use crate::store;
use crate::store::catalog::{self, Owner};

const RESTORE: &str = include_str!("restore.sql");
const PLAIN_TABLES: [&str; 6] =
    ["_functions", "_symbols", "_files", "_source_lines", "_inline_chains", "_instructions"];

/// Afterwards the scratch database holds the runs as any database does, and hides nothing behind the mirror's tables.
pub fn runs(snapshot: &Snapshot<'_>, mirror: &Mirror, names: &[String]) -> Result<()> {
    let is_sampled = Selection::new(snapshot, names.to_vec())?.kind == Kind::Samples;
    ensure!(is_sampled, "in a dataset only runs with samples can be filtered, and these are histograms or counts");
    let connection = snapshot.connection();
    mirror.fetch_for(connection, RESTORE)?;
    connection.execute_batch(RESTORE)?;
    store::share_plain_tables(connection)?;
    PLAIN_TABLES.iter().try_for_each(|table| connection.execute_batch(&format!("DROP TABLE temp.{table}")))?;
    let recorded = "UPDATE _run_modules SET recorded = json_set(?, '$.path', (SELECT coalesce(path, name) FROM _modules WHERE id = module_id))";
    connection.execute(recorded, [serde_json::to_string(&ModuleRef::from_path("/unknown"))?])?;
    catalog::owned_by(&[Owner::Run, Owner::Stack, Owner::Binary])
        .try_for_each(|it| mirror.stop_showing(connection, it))?;
    // The filter reads them on a second connection.
    Ok(connection.execute_batch("COMMIT; BEGIN")?)
}
