//! Rows of values, as every engine returns them and every output format takes them.

use std::fmt;

use anyhow::Result;

/// One cell of a result.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Real(f64),
    /// Text. Binary data arrives as hex.
    Text(String),
}

impl Value {
    /// The number, if it is a whole one.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    /// The number, whole or not.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Real(number) => Some(*number),
            Self::Null | Self::Text(_) => None,
        }
    }

    /// NULL for a number that SQL has no value for.
    pub(crate) fn finite(number: f64) -> Self {
        Some(number).filter(|number| number.is_finite()).into()
    }

    /// The text, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// NULL is empty; numbers are not rounded.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Integer(number) => number.fmt(f),
            Self::Real(number) => write!(f, "{number:?}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Takes a result as it streams: the columns once, then each row.
pub trait RowSink {
    fn columns(&mut self, names: &[String]) -> Result<()>;
    fn row(&mut self, values: Vec<Value>) -> Result<()>;
}

/// A whole result.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// Each row has one value for each column.
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    /// The rows of tables that have the same columns.
    pub(crate) fn concat(tables: impl Iterator<Item = Self>) -> Self {
        tables.reduce(|first, second| Self { rows: [first.rows, second.rows].concat(), ..first }).unwrap_or_default()
    }

    pub(crate) fn new(columns: &[&str]) -> Self {
        Self { columns: columns.iter().map(|&name| name.to_owned()).collect(), rows: Vec::new() }
    }

    pub(crate) fn of_one_row<const COLUMNS: usize>(cells: [(&str, Value); COLUMNS]) -> Self {
        let (columns, row): (Vec<&str>, Vec<Value>) = cells.into_iter().unzip();
        Self { rows: vec![row], ..Self::new(&columns) }
    }

    pub(crate) fn deliver(self, sink: &mut dyn RowSink) -> Result<()> {
        sink.columns(&self.columns)?;
        self.rows.into_iter().try_for_each(|row| sink.row(row))
    }

    /// The same rows with these columns. One that is not there is NULL.
    pub(crate) fn project(&self, columns: &[&str]) -> Self {
        let places: Vec<_> = columns.iter().map(|name| self.columns.iter().position(|own| own == name)).collect();
        let row = |row: &Vec<Value>| places.iter().map(|at| at.map_or(Value::Null, |at| row[at].clone())).collect();
        Self { rows: self.rows.iter().map(row).collect(), ..Self::new(columns) }
    }
}

impl RowSink for Table {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        self.columns = names.to_vec();
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        self.rows.push(values);
        Ok(())
    }
}
