//! One event of a run as folded stacks.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use super::stacks::{Frame, for_each_stack};
use crate::model::printable;
use crate::snapshot::{Selection, Snapshot};

pub fn write(snapshot: &Snapshot<'_>, run: &str, event: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let event = Selection::of_run(snapshot, run)?.sampled_event(event)?;
    let mut lines = BTreeMap::<String, i64>::new();
    for_each_stack(snapshot, run, &event, |stack| {
        *lines.entry(stack.frames.iter().rev().map(label).join(";")).or_default() += stack.weight;
        Ok(())
    })?;
    lines.iter().try_for_each(|(stack, weight)| Ok(writeln!(out, "{stack} {weight}")?))
}

/// The format has no escapes, so `;` becomes `:`, as in FlameGraph's own scripts. They hide the `_[i]` too.
fn label(frame: &Frame) -> String {
    format!("{}{}", printable(&frame.function).replace(';', ":"), if frame.inlined { "_[i]" } else { "" })
}
