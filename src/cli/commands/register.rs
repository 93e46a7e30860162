//! `pipa-db register`

use anyhow::Result;

use crate::cli::{Context, Status};

const EXAMPLES: &str = "Examples:
  pipa-db register s3://profiles/fleet --server https://trino:8443/hive/profiles
  pipa-db register ./fleet --location file:///mnt/fleet --server http://trino:8080/hive/profiles";

/// Declare a Parquet export's relations as tables of a Trino cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A folder, or s3://BUCKET/PREFIX
    dataset: String,

    /// The coordinator, a Hive catalog and the schema to create, as http://HOST:PORT/CATALOG/SCHEMA
    #[arg(long, value_name = "URL")]
    server: String,

    /// Where the cluster finds the dataset, if not under the same name
    #[arg(long, value_name = "URI")]
    location: Option<String>,
}

#[cfg(feature = "datafusion")]
pub fn run(args: Args, _context: &Context) -> Result<Status> {
    let trino = crate::engine::trino::Trino::new(&args.server)?;
    let own = crate::engine::datafusion::Dataset::uri_for_other_engines(&args.dataset)?;
    let location = args.location.unwrap_or(own);
    crate::cli::catch_interrupts();
    trino.register(&location)?;
    crate::cli::terminal::note(&format!("{} reads {location}", trino.schema_name()));
    Ok(Status::Done)
}

#[cfg(not(feature = "datafusion"))]
pub fn run(_args: Args, _context: &Context) -> Result<Status> {
    Err(crate::engine::needs_datafusion("register"))
}
