//! A run as a gzipped pprof profile: a sample type for each event, and labels for threads.

use std::io::Write;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use prost::encoding::{int64, message, string};

use super::stacks::{Frame, for_each_stack};
use crate::format::pprof::{Function, Label, Line, Location, Mapping, Sample, ValueType, tag};
use crate::model::{BuildId, Interner, Map, ModuleRef, UNKNOWN};
use crate::snapshot::{Selection, Snapshot};

/// Each binary is mapped whole, from its offset 0, into a made-up range of this size.
const MAPPING_SIZE: u64 = 1 << 47;

pub fn write(snapshot: &Snapshot<'_>, run: &str, event: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let chosen = Selection::of_run(snapshot, run)?.sampled_event(event)?;
    let mut events: Vec<(String, String)> =
        snapshot.select("SELECT event, unit FROM events WHERE run = ? ORDER BY event", [run])?;
    events.retain(|(name, _)| event.is_none() || *name == chosen);
    let mut profile = Profile::default();
    profile.string("");
    for (name, unit) in &events {
        let sample_type = ValueType { name: profile.string(name), unit: profile.string(unit) };
        message::encode(tag::SAMPLE_TYPE, &sample_type, &mut profile.bytes);
    }
    // Go's compiler takes a profile for optimisation only if it has one of Go's own sample types.
    let is_go = "SELECT 1 FROM function_nodes WHERE run = ? AND function IN ('runtime.goexit', 'runtime.goexit.abi0', 'runtime.main')";
    let is_known_to_go = events.iter().any(|(name, _)| name == "samples" || name == "cpu");
    let counted = events.iter().position(|(name, _)| *name == chosen && !is_known_to_go && name != "off-cpu");
    let is_from_perf = snapshot.exists("SELECT 1 FROM runs WHERE run = ? AND format LIKE 'perf%'", [run])?;
    let counted = if is_from_perf && snapshot.exists(is_go, [run])? { counted } else { None };
    if counted.is_some() {
        let sample_type = ValueType { name: profile.string("samples"), unit: profile.string("count") };
        message::encode(tag::SAMPLE_TYPE, &sample_type, &mut profile.bytes);
    }
    int64::encode(tag::DEFAULT_SAMPLE_TYPE, &profile.string(&chosen), &mut profile.bytes);
    let sql =
        "SELECT unit, coalesce(period, abs(weight) / nullif(samples, 0), 1) FROM events WHERE run = ? AND event = ?";
    let (unit, period): (String, i64) = snapshot.one(sql, [run, &chosen])?;
    let period_type = ValueType { name: profile.string(&chosen), unit: profile.string(&unit) };
    message::encode(tag::PERIOD_TYPE, &period_type, &mut profile.bytes);
    int64::encode(tag::PERIOD, &period, &mut profile.bytes);
    // pprof takes the first mapping for the program's.
    let sql = "SELECT build_id FROM run_modules JOIN modules m USING (build_id)
               WHERE run = ?1 AND m.module NOT LIKE '[%' AND m.module NOT LIKE '%.so' AND m.module NOT LIKE '%.ko'
               ORDER BY (SELECT sum(self_weight) FROM module_costs c WHERE c.run = ?1 AND c.module = m.module) DESC LIMIT 1";
    for program in snapshot.column::<String>(sql, [run])? {
        profile.mapping(snapshot, &program)?;
    }
    let (recorded,): (Option<String>,) = snapshot.one("SELECT recorded_at FROM runs WHERE run = ?", [run])?;
    let time = recorded.and_then(|time| i64::try_from(time.parse::<jiff::Timestamp>().ok()?.as_nanosecond()).ok());
    int64::encode(tag::TIME_NANOS, &time.unwrap_or(0), &mut profile.bytes);

    let mut samples = IndexMap::<(Vec<u64>, usize), Vec<i64>>::new();
    let mut shares = profile.shares(snapshot, run)?;
    for (column, (event, _)) in events.iter().enumerate() {
        for_each_stack(snapshot, run, event, |stack| {
            let groups = stack.frames.split_inclusive(|frame| !frame.inlined);
            let ids: Vec<_> = groups.map(|group| profile.location(snapshot, group)).try_collect()?;
            let shares = stack.id.and_then(|id| shares.remove(&id));
            for (labels, weight) in
                shares.unwrap_or_else(|| vec![(profile.labels.insert_full(Vec::new()).0, stack.weight)])
            {
                samples.entry((ids.clone(), labels)).or_insert_with(|| vec![0; events.len()])[column] += weight;
            }
            Ok(())
        })?;
    }
    for ((location_ids, labels), mut values) in samples {
        values.extend(counted.map(|column| (values[column] as f64 / period.max(1) as f64).round() as i64));
        let sample = Sample { location_ids, values, labels: profile.labels[labels].clone() };
        message::encode(tag::SAMPLE, &sample, &mut profile.bytes);
    }
    profile.strings.iter().for_each(|text| string::encode(tag::STRING, text, &mut profile.bytes));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&profile.bytes)?;
    Ok(out.write_all(&packed.finish()?)?)
}

/// The messages written so far. Ids are positions in these sets, from 1.
#[derive(Default)]
struct Profile {
    bytes: Vec<u8>,
    strings: Interner<String>,
    /// With whether each is the kernel, whose positions are addresses.
    mappings: IndexMap<String, bool>,
    functions: Interner<(i64, i64)>,
    locations: Interner<(u64, u64, Vec<Line>)>,
    labels: Interner<Vec<Label>>,
}

impl Profile {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0) as i64
    }

    /// How each stack's weight divides among sets of labels.
    fn shares(&mut self, snapshot: &Snapshot<'_>, run: &str) -> Result<Map<i64, Vec<(usize, i64)>>> {
        let mut stored = self.stored_labels(snapshot, run)?;
        let sql = "SELECT stack_id, sum(weight), label_set, pid, tid, process, comm FROM samples WHERE run = ?
             GROUP BY stack_id, label_set, pid, tid, process, comm";
        let mut shares = Map::<i64, Vec<_>>::default();
        snapshot.each_row(sql, [run], |row| {
            let labels = match row.get::<_, Option<i64>>(2)? {
                Some(set) => stored.entry(set).or_default().clone(),
                None => self.thread_labels([row.get(3)?, row.get(4)?], [row.get(5)?, row.get(6)?]),
            };
            shares.entry(row.get(0)?).or_default().push((self.labels.insert_full(labels).0, row.get(1)?));
            Ok(())
        })?;
        Ok(shares)
    }

    fn stored_labels(&mut self, snapshot: &Snapshot<'_>, run: &str) -> Result<Map<i64, Vec<Label>>> {
        let sql = "SELECT label_set, key, coalesce(value, ''), coalesce(number, 0), coalesce(unit, '')
             FROM sample_labels WHERE run = ?";
        let mut sets = Map::<i64, Vec<_>>::default();
        for (set, key, text, number, unit) in snapshot.select::<(i64, String, String, i64, String)>(sql, [run])? {
            let label = Label { key: self.string(&key), text: self.string(&text), number, unit: self.string(&unit) };
            sets.entry(set).or_default().push(label);
        }
        Ok(sets)
    }

    /// The keys are those that pprof's own converter from perf.data writes.
    fn thread_labels(&mut self, ids: [Option<i64>; 2], names: [Option<String>; 2]) -> Vec<Label> {
        let mut labels = Vec::new();
        for (key, id) in ["pid", "tid"].into_iter().zip(ids) {
            labels.extend(id.map(|number| Label { key: self.string(key), number, ..Label::default() }));
        }
        for (key, name) in ["comm", "thread_comm"].into_iter().zip(names) {
            let name = name.filter(|name| !name.is_empty());
            labels.extend(name.map(|name| Label {
                key: self.string(key),
                text: self.string(&name),
                ..Label::default()
            }));
        }
        labels
    }

    /// `frames` are a symbol and what was inlined into it, innermost first.
    fn location(&mut self, snapshot: &Snapshot<'_>, frames: &[Frame]) -> Result<u64> {
        let symbol = &frames[frames.len() - 1];
        let (mapping_id, is_kernel) = self.mapping(snapshot, &symbol.build_id)?;
        let inside = if is_kernel { symbol.address } else { symbol.file_offset };
        let inside = inside.and_then(|inside| u64::try_from(inside).ok()).filter(|&inside| inside < MAPPING_SIZE);
        let address = inside.map_or(0, |inside| mapping_id * MAPPING_SIZE + inside);
        let named = frames.iter().filter(|frame| frames.len() > 1 || frame.function != UNKNOWN || frame.file.is_some());
        let lines: Vec<_> = named.map(|frame| self.line(snapshot, frame)).try_collect()?;
        let (index, is_new) = self.locations.insert_full((mapping_id, address, lines));
        let id = index as u64 + 1;
        if is_new {
            let location = Location { id, mapping_id, address, lines: self.locations[index].2.clone() };
            message::encode(tag::LOCATION, &location, &mut self.bytes);
        }
        Ok(id)
    }

    fn line(&mut self, snapshot: &Snapshot<'_>, frame: &Frame) -> Result<Line> {
        let (name, file) = (self.string(&frame.function), self.string(frame.file.as_deref().unwrap_or_default()));
        let (index, is_new) = self.functions.insert_full((name, file));
        let id = index as u64 + 1;
        if is_new {
            let sql = "SELECT coalesce(max(decl_line), 0) FROM source_functions WHERE build_id = ? AND function = ?";
            let (start_line,) = snapshot.one(sql, [&frame.build_id, &frame.function])?;
            // A system name equal to the name would have pprof strip its parameters and templates.
            message::encode(tag::FUNCTION, &Function { id, name, file, start_line, system_name: 0 }, &mut self.bytes);
        }
        Ok(Line { function_id: id, line: frame.line.unwrap_or(0), column: 0 })
    }

    fn mapping(&mut self, snapshot: &Snapshot<'_>, key: &str) -> Result<(u64, bool)> {
        if let Some((index, _, &is_kernel)) = self.mappings.get_full(key) {
            return Ok((index as u64 + 1, is_kernel));
        }
        let sql = "SELECT module, path, has_symbols, has_lines, has_inlines FROM modules WHERE build_id = ?";
        let (module, path, has_functions, has_lines, has_inlines): (String, Option<String>, bool, bool, bool) =
            snapshot.one(sql, [key])?;
        let is_kernel = module == "[kernel]";
        let path = match path {
            _ if is_kernel => "[kernel.kallsyms]_text".to_owned(),
            Some(path) if ModuleRef::from_path(&path).stable_name() == module => path,
            _ => module,
        };
        let id = self.mappings.insert_full(key.to_owned(), is_kernel).0 as u64 + 1;
        ensure!(id < u64::MAX / MAPPING_SIZE, "the run has more binaries than a pprof profile has room for");
        let mapping = Mapping {
            id,
            start: id * MAPPING_SIZE,
            limit: (id + 1) * MAPPING_SIZE,
            file_offset: 0,
            path: self.string(&path),
            build_id: self.string(if BuildId::from_hex(key).is_some() { key } else { "" }),
            has_functions,
            has_files: has_lines,
            has_lines,
            has_inlines,
        };
        message::encode(tag::MAPPING, &mapping, &mut self.bytes);
        Ok((id, is_kernel))
    }
}
