//! `sadf -j`, which renames the counters. It is read one interval at a time, as a day's is too large to hold.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Heading, Rows, Spans, date};
use crate::format::HEAD;

const DAMAGED: &str = "is a damaged or incomplete report of sadf";

/// The field that says what a row is of, and the text's heading for it.
const KEYS: [(&str, &str); 8] = [
    ("cpu", "CPU"),
    ("intr", "INTR"),
    ("disk-device", "DEV"),
    ("iface", "IFACE"),
    ("line", "TTY"),
    ("fchost", "FCHOST"),
    ("filesystem", "FILESYSTEM"),
    ("mountpoint", "MOUNTPOINT"),
];
/// The same for the tables whose rows have a `number`.
const NUMBERED: [(&str, &str); 6] = [
    ("cpu-frequency", "CPU"),
    ("cpu-weighted-frequency", "CPU"),
    ("fan-speed", "FAN"),
    ("temperature", "TEMP"),
    ("voltage-input", "IN"),
    ("battery", "BAT"),
];

pub fn read(mut text: impl BufRead, rows: &mut dyn Rows) -> Result<()> {
    let mut opening = Vec::new();
    while !String::from_utf8_lossy(&opening).replace(char::is_whitespace, "").ends_with("\"statistics\":[") {
        let read = text.by_ref().take(HEAD).read_until(b'[', &mut opening)?;
        ensure!(read > 0 && opening.len() < 4096, "{DAMAGED}: it has no statistics");
    }
    let opening = String::from_utf8_lossy(&opening);
    let stated = |key: &str| opening.split_once(&format!("\"{key}\""))?.1.split('"').nth(1);
    rows.machine(stated("nodename").unwrap_or_default(), stated("machine"))?;
    let mut spans = Spans::default();
    loop {
        match *text.fill_buf()?.first().context(DAMAGED)? {
            b']' => return Ok(()),
            b'{' => {
                let element = text.by_ref().take(crate::model::limits::RECORD);
                let interval =
                    Map::deserialize(&mut serde_json::Deserializer::from_reader(element)).context(DAMAGED)?;
                let Some(stamp) = interval.get("timestamp") else { continue };
                let span = end(stamp, spans).map(|end| spans.ending(end, stamp["interval"].as_i64().unwrap_or(0)));
                let span = span.with_context(|| format!("{DAMAGED}: {stamp} is no time"))?;
                for (name, table) in interval.iter().filter(|(name, _)| *name != "timestamp") {
                    tables(name, table, &mut |heading, key, values| {
                        rows.heading(heading);
                        rows.row(span, key, values)
                    })?;
                }
            }
            _ => text.consume(1),
        }
    }
}

fn end(stamp: &Value, spans: Spans) -> Option<i64> {
    let time = format!("{} {}", stamp["date"].as_str()?, stamp["time"].as_str()?).parse().ok()?;
    date::since_1970(time, stamp["utc"] == 1 || stamp["tz"] == "UTC", spans.latest_end())
}

type Visitor<'a> = dyn FnMut(&Heading, &str, &[Option<f64>]) -> Result<()> + 'a;

/// Visits each object that has numbers as a row of the table `name`.
fn tables(name: &str, value: &Value, visit: &mut Visitor<'_>) -> Result<()> {
    let fields = match value {
        Value::Array(rows) if name != "usb-devices" => return rows.iter().try_for_each(|row| tables(name, row, visit)),
        Value::Object(fields) => fields,
        _ => return Ok(()),
    };
    let numbered = NUMBERED.into_iter().find(|(table, _)| *table == name).map(|(_, key)| ("number", key));
    let (field, key) = numbered.or(KEYS.into_iter().find(|(field, _)| fields.contains_key(*field))).unzip();
    let cells = fields.iter().filter(|(own, _)| Some(own.as_str()) != field);
    let cells = cells.filter_map(|(own, value)| Some((text_name(name, own, fields)?, Some(value.as_f64()?))));
    let (columns, values): (Vec<_>, Vec<_>) = cells.unzip();
    let subject = field.and_then(|field| fields.get(field)).map(|it| it.as_str().map_or(it.to_string(), str::to_owned));
    visit(&Heading { key, columns }, &subject.unwrap_or_default(), &values)?;
    fields.iter().try_for_each(|(name, inner)| tables(name, inner, visit))
}

/// What the text calls a field. `None` for one that repeats another in an older unit.
fn text_name(table: &str, field: &str, siblings: &Map<String, Value>) -> Option<String> {
    let is_older =
        matches!(field, "rd_sec" | "wr_sec" | "dc_sec" | "avgrq-sz" | "avgqu-sz") && siblings.contains_key("aqu-sz");
    Some(match (table, field) {
        _ if is_older => return None,
        ("cpu-load" | "cpu-load-all", _) => format!("%{field}"),
        ("interrupts", "value") => "intr/s".to_owned(),
        (_, "frequency") => "MHz".to_owned(),
        (_, "weighted-frequency") => "wghMHz".to_owned(),
        (_, "percent-capacity") => "%cap".to_owned(),
        (_, "variation") => "cap/min".to_owned(),
        ("memory", "inactive") => "kbinact".to_owned(),
        ("memory", "shared") => "kbshmem".to_owned(),
        _ if field.ends_with("-percent") => format!("%{}", field.trim_end_matches("-percent")),
        _ if field.starts_with("percent-") => format!("%{}", field.trim_start_matches("percent-")),
        ("memory" | "hugepages", _) if !field.ends_with("pg") || field == "anonpg" => format!("kb{field}"),
        ("psi-cpu" | "psi-io" | "psi-mem", _) => {
            let (extent, seconds) = field.split_once("_avg")?;
            format!("%{}{}{}{seconds}", extent.get(..1)?, &table[4..], if seconds.is_empty() { "" } else { "-" })
        }
        ("interrupts" | "kernel" | "queue" | "net-sock" | "net-sock6" | "filesystems", _)
        | ("fan-speed" | "temperature" | "voltage-input", _)
        | (_, "tps" | "rtps" | "wtps" | "dtps" | "await" | "svctm" | "blg_len") => field.to_owned(),
        _ if field.ends_with("-sz") => field.to_owned(),
        _ => format!("{field}/s"),
    })
}
