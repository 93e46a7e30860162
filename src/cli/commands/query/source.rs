//! The flags that choose an engine and what it reads.

use anyhow::{Context as _, Result, ensure};

use crate::cli::Context;
use crate::engine::postgres::{DEFAULT_SCHEMA, Server, dialect};
use crate::model::interrupt;
use crate::query::{LocalEngine, Reader};
use crate::snapshot::{Location, Snapshot};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum EngineName {
    Sqlite,
    Datafusion,
    Trino,
    #[value(alias = "postgresql")]
    Postgres,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct SourceArgs {
    /// The engine, and with it the dialect of SQL [default: sqlite, or datafusion with --dataset]
    #[arg(long, value_enum, ignore_case = true)]
    engine: Option<EngineName>,

    /// Trino's coordinator, as http://HOST:PORT/CATALOG/SCHEMA; TRINO_USER with TRINO_PASSWORD, or TRINO_TOKEN, log in.
    /// Or PostgreSQL's URL, completed from PGHOST, PGUSER and the like
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// The schema that was published to, in PostgreSQL [default: pipa]
    #[arg(long, value_name = "NAME")]
    schema: Option<String>,

    /// What DataFusion may hold in memory before it spills to TMPDIR, such as 500M
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = byte_size)]
    memory_limit: usize,
}

impl SourceArgs {
    pub fn engine(&self, context: &Context) -> EngineName {
        self.engine.unwrap_or(if context.dataset.is_some() { EngineName::Datafusion } else { EngineName::Sqlite })
    }

    pub fn reads_database(&self, context: &Context) -> bool {
        context.dataset.is_none() && self.server.is_none()
    }

    pub fn open(&self, context: &Context) -> Result<Reader> {
        let engine = self.engine(context);
        let has_server = matches!(engine, EngineName::Trino | EngineName::Postgres);
        ensure!(self.server.is_none() || has_server, "--server needs --engine trino or --engine postgres");
        ensure!(self.schema.is_none() || engine == EngineName::Postgres, "--schema needs --engine postgres");
        self.open_as(engine, context)
    }

    /// Where a printed query's runs and functions are looked up. PostgreSQL's dialect needs no server.
    pub fn snapshot_for_printing(&self, context: &Context) -> Result<Snapshot<'static>> {
        match (self.engine(context), &self.server) {
            (EngineName::Postgres, None) => context.snapshot(),
            _ => Ok(self.open(context)?.snapshot),
        }
    }

    pub fn in_dialect(&self, sql: String, context: &Context) -> String {
        match self.engine(context) {
            EngineName::Postgres => dialect::translate(&sql, self.schema.as_deref().unwrap_or(DEFAULT_SCHEMA)),
            _ => sql,
        }
    }

    pub fn open_as(&self, engine: EngineName, context: &Context) -> Result<Reader> {
        ensure!(
            context.dataset.is_none() || engine == EngineName::Datafusion,
            "only the datafusion engine reads --dataset"
        );
        let database = Location::Database(context.database_path.clone());
        let (location, engine) = match (engine, &context.dataset) {
            (EngineName::Sqlite, _) => (database, LocalEngine::Sqlite),
            (EngineName::Trino, _) => {
                let server = self.server.clone().context("trino needs --server http://HOST:PORT/CATALOG/SCHEMA")?;
                (Location::Cluster(server), LocalEngine::Sqlite)
            }
            (EngineName::Postgres, _) => {
                let url = self.server.as_deref().context("postgres needs --server postgresql://HOST/DATABASE")?;
                (Location::Postgres(Server::new(url, self.schema.as_deref())?), LocalEngine::Sqlite)
            }
            #[cfg(feature = "datafusion")]
            (EngineName::Datafusion, dataset) => {
                let dataset = dataset.clone().map(|place| Location::Dataset(place, self.memory_limit));
                (dataset.unwrap_or(database), LocalEngine::DataFusion(self.memory_limit))
            }
            #[cfg(not(feature = "datafusion"))]
            (EngineName::Datafusion, dataset) => {
                return Err(crate::engine::needs_datafusion(if dataset.is_some() {
                    "--dataset"
                } else {
                    "--engine datafusion"
                }));
            }
        };
        Reader::open(location, engine, interrupt::cancellation())
    }
}

/// K, M, G and T are powers of 1024, with or without B or iB.
fn byte_size(text: &str) -> Result<usize, String> {
    let text = text.to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit.trim_end_matches(['I', 'B']));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024_f64.powi(power as i32)) as usize),
        _ => Err("expected a size such as 500M or 4G".to_owned()),
    }
}
