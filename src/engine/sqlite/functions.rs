//! Functions that the other engines have and the bundled SQLite lacks. Outside its domain each gives NULL.

use std::collections::VecDeque;

use regex::Regex;
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};
use statrs::statistics::{Data, Median, Statistics};

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;
type Summary = fn(Vec<f64>) -> f64;

const UNARY: [(&str, Unary); 18] = [
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log", f64::log10),
    ("log10", f64::log10),
    ("log2", f64::log2),
    ("ceil", f64::ceil),
    ("ceiling", f64::ceil),
    ("floor", f64::floor),
    ("trunc", f64::trunc),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("degrees", f64::to_degrees),
    ("radians", f64::to_radians),
];
const BINARY: [(&str, Binary); 5] = [
    ("pow", f64::powf),
    ("power", f64::powf),
    ("log", |base, x| x.log(base)),
    ("mod", |x, y| x % y),
    ("atan2", f64::atan2),
];
const SUMMARIES: [(&str, Summary); 6] = [
    ("stddev", Statistics::std_dev),
    ("stddev_samp", Statistics::std_dev),
    ("stddev_pop", Statistics::population_std_dev),
    ("var_samp", Statistics::variance),
    ("var_pop", Statistics::population_variance),
    ("median", |values| Data::new(values).median()),
];

pub fn register(connection: &Connection) -> Result<()> {
    let pure = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in UNARY {
        connection
            .create_scalar_function(name, 1, pure, move |call| Ok(number(call, 0).map(function).and_then(finite)))?;
    }
    for (name, function) in BINARY {
        connection.create_scalar_function(name, 2, pure, move |call| {
            Ok(number(call, 0).zip(number(call, 1)).and_then(|(x, y)| finite(function(x, y))))
        })?;
    }
    for (name, summary) in SUMMARIES {
        connection.create_window_function(name, 1, pure, Summarise(summary))?;
    }
    connection.create_scalar_function("pi", 0, pure, |_| Ok(std::f64::consts::PI))?;
    // `text REGEXP pattern` calls regexp(pattern, text).
    connection.create_scalar_function("regexp", 2, pure, |call| is_match(call, 1, 0))?;
    connection.create_scalar_function("regexp_like", 2, pure, |call| is_match(call, 0, 1))
}

fn number(call: &Context<'_>, index: usize) -> Option<f64> {
    match call.get_raw(index) {
        ValueRef::Integer(number) => Some(number as f64),
        ValueRef::Real(number) => Some(number),
        other => other.as_str().ok()?.parse().ok(),
    }
}

fn finite(number: f64) -> Option<f64> {
    number.is_finite().then_some(number)
}

fn is_match(call: &Context<'_>, text: usize, pattern: u8) -> Result<Option<bool>> {
    let compile = |pattern: ValueRef<'_>| anyhow::Ok(Regex::new(pattern.as_str()?)?);
    let pattern = call.get_or_create_aux(pattern.into(), compile)?;
    Ok(call.get_raw(text).as_str().ok().map(|text| pattern.is_match(text)))
}

struct Summarise(Summary);

impl Aggregate<VecDeque<f64>, Option<f64>> for Summarise {
    fn init(&self, _: &mut Context<'_>) -> Result<VecDeque<f64>> {
        Ok(VecDeque::new())
    }

    fn step(&self, call: &mut Context<'_>, values: &mut VecDeque<f64>) -> Result<()> {
        values.extend(number(call, 0));
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, values: Option<VecDeque<f64>>) -> Result<Option<f64>> {
        Ok(values.map(Vec::from).map(self.0).and_then(finite))
    }
}

impl WindowAggregate<VecDeque<f64>, Option<f64>> for Summarise {
    fn value(&self, values: Option<&mut VecDeque<f64>>) -> Result<Option<f64>> {
        Ok(values.map(|values| self.0(values.iter().copied().collect())).and_then(finite))
    }

    /// Rows leave a window in the order in which they came.
    fn inverse(&self, call: &mut Context<'_>, values: &mut VecDeque<f64>) -> Result<()> {
        if number(call, 0).is_some() {
            values.pop_front();
        }
        Ok(())
    }
}
