//! The parts of Trino's `QueryResults` that we read.

use anyhow::{Error, anyhow};
use base64::Engine as _;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::engine::missing;
use crate::engine::text;
use crate::model::{Value, iso_time};
use crate::store::catalog;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// Required, which tells a page from any other JSON.
    #[serde(rename = "id")]
    _id: String,
    pub next_uri: Option<String>,
    pub columns: Option<Vec<Column>>,
    pub data: Option<Vec<Vec<Json>>>,
    pub error: Option<Failure>,
}

#[derive(Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    kind: String,
}

impl Column {
    /// Decimals, NaN and the infinities arrive as strings, and binary data as base64.
    pub fn value(&self, cell: Json) -> Value {
        let is_real = matches!(self.kind.as_str(), "double" | "real");
        match cell {
            Json::Null => Value::Null,
            Json::Bool(truth) => Value::Integer(truth.into()),
            Json::Number(number) => {
                number.as_i64().filter(|_| !is_real).map_or_else(|| number.as_f64().into(), Value::Integer)
            }
            Json::String(text) if is_real || self.kind.starts_with("decimal") => {
                text::number(&text).unwrap_or(Value::Text(text))
            }
            Json::String(text) if self.kind == "varbinary" => {
                base64::prelude::BASE64_STANDARD.decode(&text).map_or(text, hex::encode).into()
            }
            // The dataset's times are in UTC, and are shown as a database has them.
            Json::String(text) if self.kind.starts_with("timestamp") => {
                format!("{text}Z").parse().map_or(text, iso_time).into()
            }
            Json::String(text) => Value::Text(text),
            nested => nested.to_string().into(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    message: Option<String>,
    #[serde(default)]
    error_name: String,
}

impl Failure {
    pub fn explain(self, statement: &str) -> Error {
        let message = self.message.unwrap_or_else(|| self.error_name.clone());
        let name = message.split('\'').nth(1).unwrap_or_default();
        let is_ours = catalog::relation(name.rsplit('.').next().unwrap_or_default()).is_ok();
        match self.error_name.as_str() {
            "COLUMN_NOT_FOUND" if !name.is_empty() => missing::column(name, statement),
            "TABLE_NOT_FOUND" if !is_ours && !name.is_empty() => missing::relation(name),
            "TABLE_NOT_FOUND" | "SCHEMA_NOT_FOUND" => {
                anyhow!("Trino: {message}; `pipa-db register` declares a dataset")
            }
            _ => anyhow!("Trino: {message}"),
        }
    }
}
