//! Where a binary was loaded. Heap profiles have the addresses that the program ran at, but no mappings.

use itertools::Itertools;
use object::Object;

use crate::binary::symbols::{self, SymbolTable};
use crate::binary::{Binary, names};
use crate::model::facts::Segments;
use crate::model::{Address, Map};

const PAGE: u64 = 4096;
/// These many named addresses are enough to tell, and a name that more functions share tells nothing.
const ENOUGH_WITNESSES: usize = 500;
const MOST_NAMESAKES: usize = 8;
/// The entry point calls the C library within this many bytes.
const ENTRY_CODE: u64 = 64;

pub struct LoadedBinary {
    /// What was added to the file's addresses.
    bias: u64,
    segments: Segments,
    table: SymbolTable,
}

/// What a profile knows of where a binary was.
#[derive(Default)]
pub struct LoadHints<'a> {
    pub stated_bias: Option<u64>,
    /// Addresses that may be in it, each with the name of its function.
    pub named: Vec<(u64, &'a str)>,
    /// Addresses in it that have no caller.
    pub outermost: Vec<u64>,
    /// Addresses that are in it for certain.
    pub inside: Vec<u64>,
    /// Where the profiler is known to load such a binary.
    pub usual_bias: Option<u64>,
}

impl LoadedBinary {
    /// `None` if the hints do not tell.
    pub fn locate(binary: &Binary, hints: &LoadHints<'_>) -> Option<Self> {
        let (segments, table) = (binary.segments(), SymbolTable::read(binary).unwrap_or_default());
        let fits = |bias: &u64| {
            let is_inside =
                |address: &u64| address.checked_sub(*bias).is_some_and(|own| segments.offset(Address(own)).is_some());
            !hints.inside.is_empty() && hints.inside.iter().all(is_inside)
        };
        let fixed = || binary.any_file().filter(|file| file.image_start != Address(0)).map(|_| 0);
        let bias = hints.stated_bias.or_else(|| bias_by_names(&table, &hints.named)).or_else(|| {
            [fixed(), bias_by_entry(binary, &hints.outermost), hints.usual_bias].into_iter().flatten().find(fits)
        })?;
        Some(Self { bias, segments, table })
    }

    /// The file's own address for one of the running program, if the file holds that.
    pub fn address(&self, at_run_time: u64) -> Option<Address> {
        let address = Address(at_run_time.checked_sub(self.bias)?);
        (self.segments.0.is_empty() || self.segments.offset(address).is_some()).then_some(address)
    }

    pub fn function_at(&self, at_run_time: u64) -> Option<String> {
        let symbol = symbols::find(&self.table.symbols, self.address(at_run_time)?)?;
        Some(names::stable_name(&self.table.symbols[symbol].raw))
    }
}

/// Binaries are loaded at whole pages, so few biases put an address inside the function that it is said to be in.
/// The one that does so for most addresses is taken, unless another does as well or most addresses disagree.
fn bias_by_names(table: &SymbolTable, named: &[(u64, &str)]) -> Option<u64> {
    let plain = |name: &str| names::base_name(&names::stable_name(name));
    let witnesses = named.iter().take(ENOUGH_WITNESSES).map(|&(address, name)| (address, plain(name))).collect_vec();
    let mut extents: Map<&str, Vec<(Address, u64)>> = witnesses.iter().map(|(_, name)| (&**name, Vec::new())).collect();
    if extents.is_empty() {
        return None;
    }
    for symbol in &table.symbols {
        extents.get_mut(&*plain(&symbol.raw)).into_iter().for_each(|known| known.extend(symbol.extent));
    }
    let (mut votes, mut voters) = (Map::<u64, usize>::default(), 0);
    for (address, name) in &witnesses {
        let functions = &extents[&**name];
        if (1..=MOST_NAMESAKES).contains(&functions.len()) {
            voters += 1;
            for &(start, size) in functions {
                let Some(most) = address.checked_sub(start.0) else { continue };
                let pages = (0..=most / PAGE).rev().map(|page| page * PAGE).take(ENOUGH_WITNESSES);
                pages.take_while(|bias| most - bias < size).for_each(|bias| *votes.entry(bias).or_default() += 1);
            }
        }
    }
    let (bias, count) = votes.into_iter().max_set_by_key(|(_, count)| *count).into_iter().exactly_one().ok()?;
    (2 * count > voters).then_some(bias)
}

/// The main thread's stacks all end in the code at the program's entry point.
fn bias_by_entry(binary: &Binary, outermost: &[u64]) -> Option<u64> {
    let entry = Some(binary.image.as_ref()?.object().ok()?.entry()).filter(|&entry| entry > 0)?;
    let distances = outermost.iter().filter_map(|address| address.checked_sub(entry));
    distances
        .filter(|distance| distance % PAGE < ENTRY_CODE)
        .map(|distance| distance / PAGE * PAGE)
        .all_equal_value()
        .ok()
}
