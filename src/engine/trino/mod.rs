//! The Trino engine: the cluster's client protocol, which is JSON pages over HTTP.

mod http;
#[cfg(feature = "datafusion")]
mod register;
mod reply;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use reply::Page;
use url::Url;

use super::{Engine, Remote, Statement};
use crate::model::RowSink;

const DEFAULT_CATALOG: &str = "hive";
const DEFAULT_SCHEMA: &str = "pipa";

pub struct Trino {
    client: http::Client,
    catalog: String,
    schema: String,
}

impl Trino {
    /// `server` is `http[s]://[USER@]HOST:PORT[/CATALOG[/SCHEMA]]`. Nothing is sent yet.
    pub fn new(server: &str) -> Result<Self> {
        const FORM: &str = "--server must be http://HOST:PORT/CATALOG/SCHEMA, or the same with https";
        let url = Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https")).context(FORM)?;
        ensure!(url.password().is_none(), "put the password in TRINO_PASSWORD; other users can read a command line");
        let names = url.path().split('/').filter(|name| !name.is_empty()).collect_vec();
        ensure!(names.len() <= 2, FORM);
        let name = |index: usize, default: &str| names.get(index).copied().unwrap_or(default).to_lowercase();
        Ok(Self {
            client: http::Client::new(&url)?,
            catalog: name(0, DEFAULT_CATALOG),
            schema: name(1, DEFAULT_SCHEMA),
        })
    }

    /// `next` is left at the page to fetch, while the query lives.
    fn follow(&self, statement: Statement<'_>, next: &mut Option<String>, sink: &mut dyn RowSink) -> Result<()> {
        let Statement { sql, cancellation, .. } = statement;
        let session = [("X-Trino-Catalog", self.catalog.as_str()), ("X-Trino-Schema", self.schema.as_str())];
        let mut page: Page = self.client.submit(sql, &session, cancellation)?;
        let mut columns = Vec::new();
        loop {
            *next = page.next_uri;
            if let Some(failure) = page.error {
                return Err(failure.explain(sql));
            }
            if let Some(named) = page.columns.filter(|named| columns.is_empty() && !named.is_empty()) {
                sink.columns(&named.iter().map(|column| column.name.clone()).collect_vec())?;
                columns = named;
            }
            for row in page.data.into_iter().flatten() {
                ensure!(row.len() == columns.len(), "Trino sent a row that does not match its columns");
                sink.row(columns.iter().zip(row).map(|(column, cell)| column.value(cell)).collect())?;
            }
            let Some(uri) = next else { return Ok(()) };
            cancellation.check()?;
            page = self.client.fetch(uri, cancellation)?;
        }
    }
}

impl Engine for Trino {
    fn execute(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let mut next = None;
        let outcome = self.follow(statement, &mut next, sink);
        if let Some(abandoned) = next {
            self.client.cancel(&abandoned);
        }
        outcome
    }
}

impl Remote for Trino {}
