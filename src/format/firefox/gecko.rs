//! The profile that Firefox itself writes: tables of rows, absolute addresses, and a profile for each child process.

use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Column, Frames, Functions, Library, Meta, Profile, Samples, Stacks, Thread, WHAT};
use crate::format::json::{self, TaskId};
use crate::model::Map;

pub const VERSIONS: std::ops::RangeInclusive<i64> = 4..=36;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Process {
    meta: Meta,
    libs: Vec<Mapping>,
    threads: Vec<RowThread>,
    processes: Vec<Process>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mapping {
    start: u64,
    end: u64,
    offset: u64,
    name: String,
    path: String,
    code_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RowThread {
    name: Option<String>,
    process_name: Option<String>,
    pid: Option<TaskId>,
    tid: Option<TaskId>,
    samples: Rows,
    stack_table: Rows,
    frame_table: Rows,
    string_table: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Rows {
    schema: Map<String, usize>,
    data: Vec<Box<[Cell]>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Cell {
    Number(f64),
    Other(IgnoredAny),
}

impl Rows {
    fn numbers(&self, name: &str) -> impl Iterator<Item = Option<f64>> {
        let at = self.schema.get(name).copied();
        self.data.iter().map(move |row| if let Cell::Number(number) = row.get(at?)? { Some(*number) } else { None })
    }

    fn shifted(&self, name: &str, by: i64) -> impl Iterator<Item = Option<i64>> {
        self.numbers(name).map(move |number| (number.filter(|number| *number >= 0.0)? as i64).checked_add(by))
    }
}

pub fn parse(text: &str, is_wrapped: bool) -> Result<Profile> {
    #[derive(Deserialize)]
    struct Wrapper {
        profile: Process,
    }
    let mut root = if is_wrapped { json::decode::<Wrapper>(text, WHAT)?.profile } else { json::decode(text, WHAT)? };
    let start = root.meta.start_time;
    let mut profile = Profile { meta: std::mem::take(&mut root.meta), ..Profile::default() };
    let mut processes = vec![root];
    while let Some(Process { meta, mut libs, threads, processes: children }) = processes.pop() {
        libs.sort_by_key(|mapping| mapping.start);
        // Each process counts time from its own start.
        let delay = meta.start_time.zip(start).map_or(0.0, |(own, first)| own - first);
        profile.threads.extend(threads.into_iter().map(|thread| in_columns(thread, &libs, profile.libs.len(), delay)));
        profile.libs.extend(libs.into_iter().map(|Mapping { name, path, code_id, .. }| Library {
            name,
            path,
            code_id,
        }));
        processes.extend(children);
    }
    Ok(profile)
}

/// Each frame becomes a function of its own. `mappings` will be the libraries from `first_library` on.
fn in_columns(thread: RowThread, mappings: &[Mapping], first_library: usize, delay: f64) -> Thread {
    let RowThread { name, process_name, pid, tid, samples, stack_table, frame_table, string_table } = thread;
    let names: Column = frame_table.shifted("location", 0).collect();
    let place = |frame: usize, back: u64| {
        let address = u64::from_str_radix(string_table.get(names.index(frame)?)?.strip_prefix("0x")?, 16).ok()?;
        let address = address.checked_sub(back)?;
        let index = mappings.partition_point(|mapping| mapping.start <= address).checked_sub(1)?;
        let Mapping { start, end, offset, .. } = mappings[index];
        (address < end).then_some(((first_library + index) as i64, (address - start).checked_add(offset)? as i64))
    };
    // A caller's address is where it will return to, which may be in the next line or function. So each frame and
    // stack is listed twice: first as a caller, and then as the place that ran.
    let (frames, stacks) = (names.rows(), stack_table.data.len() as i64);
    let places: Vec<_> = [1, 0].into_iter().flat_map(|back| (0..frames).map(move |frame| place(frame, back))).collect();
    let twice = |rows: &Rows, name: &str, shift: i64| -> Column {
        [0, shift].into_iter().flat_map(|shift| rows.shifted(name, shift)).collect()
    };
    Thread {
        samples: Samples {
            stack: samples.shifted("stack", stacks).collect(),
            time: Some(samples.numbers("time").map(|time| Some(time? + delay)).collect()),
            cpu: Some(samples.numbers("threadCPUDelta").collect()),
            ..Samples::default()
        },
        stack_table: Stacks {
            frame: twice(&stack_table, "frame", frames as i64),
            prefix: twice(&stack_table, "prefix", 0),
            ..Stacks::default()
        },
        frame_table: Frames {
            func: (0..frames as i64).cycle().take(2 * frames).map(Some).collect(),
            lib: places.iter().map(|place| Some(place.as_ref()?.0)).collect(),
            address: places.iter().map(|place| Some(place.as_ref()?.1)).collect(),
            line: twice(&frame_table, "line", 0),
            category: twice(&frame_table, "category", 0),
            ..Frames::default()
        },
        func_table: Functions { name: names, ..Functions::default() },
        string_array: string_table,
        name,
        process_name,
        pid,
        tid,
        ..Thread::default()
    }
}
