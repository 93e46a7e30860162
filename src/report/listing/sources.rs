//! The text of a listing's lines, and of those around them.

use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;

use anyhow::Result;
use itertools::Itertools;

use super::function_rows::FunctionRows;
use super::{AddressRow, LineRow, ListedLine, Listing};
use crate::model::Map;
use crate::report::scope::Scope;
use crate::snapshot::outline;

const CONTEXT: i64 = 2;
/// Stretches of code this close together are shown as one.
const BRIDGED: i64 = 10;

/// What listings share, so that each file is unpacked and each relation read once, however many need it.
#[derive(Default)]
pub struct Sources {
    /// By the hash of the text.
    files: Map<String, Option<File>>,
    pub(super) line_rows: FunctionRows<LineRow>,
    pub(super) address_rows: FunctionRows<AddressRow>,
}

pub struct File {
    text: String,
    starts: Vec<usize>,
}

impl File {
    fn new(text: String) -> Self {
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1);
        let starts = std::iter::once(0).chain(ends).filter(|&start| start < text.len()).collect();
        Self { text, starts }
    }

    fn line(&self, number: i64) -> Option<&str> {
        let start = *self.starts.get(usize::try_from(number).ok()?.checked_sub(1)?)?;
        self.text[start..].lines().next()
    }
}

impl Sources {
    fn file(&mut self, scope: &Scope<'_>, build_id: &str, path: &str) -> Result<Option<&File>> {
        let Some(hash) = scope.text_hash(scope.latest_run(), build_id, path)? else { return Ok(None) };
        let file = match self.files.entry(hash) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => {
                let text = scope.snapshot.text(free.key())?;
                free.insert(text.map(File::new))
            }
        };
        Ok(file.as_ref())
    }

    pub(super) fn fill(&mut self, scope: &Scope<'_>, listing: &mut Listing) -> Result<()> {
        let declared = listing.declared.iter().filter(|_| !listing.lines.is_empty());
        let wanted =
            listing.lines.keys().chain(declared).map(|place| (place.file.clone(), place.line)).into_group_map();
        for (path, numbers) in wanted {
            let Some(file) = self.file(scope, &listing.target.build_id, &path)? else { continue };
            for line in stretches(numbers).flatten() {
                if let Some(text) = file.line(line).filter(|text| !outline::is_hidden(text)) {
                    listing.lines.entry(ListedLine { file: path.clone(), line }).or_default().source =
                        Some(text.to_owned());
                }
            }
        }
        Ok(())
    }
}

fn stretches(numbers: Vec<i64>) -> impl Iterator<Item = RangeInclusive<i64>> {
    let around = numbers.into_iter().sorted().map(|line| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
    around.coalesce(|first, second| {
        if second.start().saturating_sub(*first.end()) <= BRIDGED {
            Ok(*first.start()..=*second.end())
        } else {
            Err((first, second))
        }
    })
}
