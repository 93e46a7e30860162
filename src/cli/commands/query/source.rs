//! The flags that choose an engine and what it reads.

use anyhow::{Context as _, Result, ensure};

use crate::cli::Context;
use crate::engine::Engine;
use crate::engine::sqlite::SqliteEngine;
use crate::engine::trino::Trino;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum EngineName {
    Sqlite,
    Datafusion,
    Trino,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct SourceArgs {
    /// The engine, and with it the dialect of SQL [default: sqlite, or datafusion with --dataset]
    #[arg(long, value_enum, ignore_case = true)]
    engine: Option<EngineName>,

    /// Read a Parquet export, in a folder or at s3://BUCKET/PREFIX, instead of the database
    #[arg(long, value_name = "DIR", conflicts_with = "server")]
    dataset: Option<String>,

    /// Trino's coordinator, as http://HOST:PORT/CATALOG/SCHEMA; TRINO_USER with TRINO_PASSWORD, or TRINO_TOKEN, log in
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// What DataFusion may hold in memory before it spills to TMPDIR, such as 500M
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = byte_size)]
    memory_limit: usize,
}

impl SourceArgs {
    pub fn engine(&self) -> EngineName {
        self.engine.unwrap_or(if self.dataset.is_some() { EngineName::Datafusion } else { EngineName::Sqlite })
    }

    pub fn reads_database(&self) -> bool {
        self.dataset.is_none() && self.server.is_none()
    }

    pub fn open(&self, context: &Context) -> Result<Box<dyn Engine>> {
        ensure!(self.server.is_none() || self.engine() == EngineName::Trino, "--server needs --engine trino");
        self.open_as(self.engine(), context)
    }

    pub fn open_as(&self, engine: EngineName, context: &Context) -> Result<Box<dyn Engine>> {
        ensure!(
            self.dataset.is_none() || engine == EngineName::Datafusion,
            "only the datafusion engine reads --dataset"
        );
        match engine {
            EngineName::Sqlite => Ok(Box::new(SqliteEngine::new(context.open()?)?)),
            EngineName::Datafusion => self.open_datafusion(context),
            EngineName::Trino => {
                let server = self.server.as_ref().context("trino needs --server http://HOST:PORT/CATALOG/SCHEMA")?;
                Ok(Box::new(Trino::new(server)?))
            }
        }
    }

    #[cfg(feature = "datafusion")]
    fn open_datafusion(&self, context: &Context) -> Result<Box<dyn Engine>> {
        use crate::engine::datafusion::{DataFusion, Dataset};
        Ok(Box::new(match &self.dataset {
            Some(location) => DataFusion::on_dataset(Dataset::open(location)?, self.memory_limit),
            None => DataFusion::on_database(context.open()?, self.memory_limit),
        }))
    }

    #[cfg(not(feature = "datafusion"))]
    fn open_datafusion(&self, _context: &Context) -> Result<Box<dyn Engine>> {
        Err(needs_datafusion(if self.dataset.is_some() { "--dataset" } else { "--engine datafusion" }))
    }
}

#[cfg(not(feature = "datafusion"))]
pub fn needs_datafusion(what: &str) -> anyhow::Error {
    anyhow::anyhow!("{what} needs the datafusion feature, which this build lacks; build without --no-default-features")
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
