//! Every format but perf.data and gcov, coming in and going out.

mod corpus;
mod damage;
mod exports;
mod folded;
mod off_cpu;
pub mod oprofile;
mod perf_script;
mod pprof;
mod recorded_text;
mod simpleperf;

use std::collections::BTreeMap;

use crate::support::{Sandbox, Value};

/// A sandbox whose only run, `r`, came from `content`.
fn ingested(content: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("profile", content);
    sandbox.pipa("ingest profile --run r");
    sandbox
}

/// The weight of each stack of the samples that `condition` picks, root first, as `frame` names its frames.
fn stacks(sandbox: &Sandbox, condition: &str, frame: &str) -> BTreeMap<String, i64> {
    let rows = sandbox.rows(&format!(
        "SELECT stack_id, s.weight, {frame} AS frame
         FROM (SELECT stack_id, sum(weight) AS weight FROM samples WHERE {condition} GROUP BY 1) s
         JOIN stack_frames USING (stack_id) ORDER BY stack_id, depth DESC"
    ));
    let mut weights = BTreeMap::new();
    for frames in rows.chunk_by(|a, b| a[0] == b[0]) {
        let names: Vec<_> = frames.iter().map(|row| row[2].as_str().unwrap()).collect();
        *weights.entry(names.join(";")).or_default() += frames[0][1].as_i64().unwrap();
    }
    weights
}

fn weights<const N: usize>(pairs: [(&str, i64); N]) -> BTreeMap<String, i64> {
    pairs.into_iter().map(|(stack, weight)| (stack.to_owned(), weight)).collect()
}

fn diagnosed(sandbox: &Sandbox, kind: &str) -> Value {
    sandbox.cell(&format!("SELECT sum(count) FROM diagnostics WHERE kind = '{kind}'"))
}

/// The same text as other systems and editors save it.
pub fn resaved(text: &str) -> Vec<Vec<u8>> {
    let variants = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{text}"),
        format!("\n\n# made by hand: 3\n{}", text.replace('\n', "\n\n")),
        text.replace('\n', "  \n# a remark\n"),
        text.trim_end().to_owned(),
    ];
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    variants.map(String::into_bytes).into_iter().chain([utf16]).collect()
}

/// The fields of a protobuf message.
#[derive(Clone, Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 128 {
            self.0.push(value as u8 | 128);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(self, tag: u64, value: i64) -> Self {
        self.varint(tag << 3).varint(value as u64)
    }

    /// Fields 1, 2 and so on.
    fn numbers(values: &[i64]) -> Self {
        values.iter().zip(1..).fold(Self::default(), |message, (&value, tag)| message.number(tag, value))
    }

    fn bytes(self, tag: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(tag << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The address and size of a symbol by `llvm-nm`.
fn symbol(sandbox: &Sandbox, program: &str, name: &str) -> (u64, u64) {
    let listing = sandbox.sh(&format!("llvm-nm -S {program}"));
    let line = listing.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
    let mut numbers = line.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

/// The file offset and address of the executable segment.
fn code_segment(sandbox: &Sandbox, program: &str) -> (u64, u64) {
    let listing = sandbox.sh(&format!("llvm-readelf -lW {program}"));
    let line = listing.lines().find(|line| line.contains("LOAD") && line.contains("R E")).unwrap();
    let mut numbers = line.split_whitespace().skip(1).map(|word| u64::from_str_radix(&word[2..], 16).unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

fn build_id(sandbox: &Sandbox, program: &str) -> String {
    sandbox.sh(&format!("llvm-readelf -n {program} | sed -n 's/.*Build ID: //p'")).trim().to_owned()
}
