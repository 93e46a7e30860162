//! The order of a program's functions in each layout. A function has the same address on both sides.
//!
//! Each function gets a *slot* that is as large as its larger version. A *filler*, which never runs, takes up the rest
//! of the slot on the other side. The slots are ordered by a hash of the layout's number and the function's name.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, Object as _, ObjectSymbol, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const PAGE: u64 = 4096;
const CACHE_LINE: u64 = 64;
/// Compilers start functions at multiples of this.
const FUNCTION_ALIGNMENT: u64 = 16;
/// Each kind of slot is laid out in at most so many stretches.
const MOST_STRETCHES: usize = 32;
/// A stretch has at least so many slots: of the same size on both sides, and of the kinds that are more often misjudged.
const FEWEST_IN_STRETCH: [usize; 2] = [64, 8];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Function {
    size: u64,
    /// All its names. The first stands for it.
    names: Vec<String>,
    /// Whether it is really several static functions of one name. A linker cannot be told which of them is meant, so
    /// they move together, in an order of the linker's choosing.
    has_namesakes: bool,
}

/// The functions of a linked program.
pub struct Functions {
    architecture: Architecture,
    all: Vec<Function>,
}

impl Functions {
    pub fn of(program: &[u8]) -> Result<Self> {
        let file = object::File::parse(program)?;
        let mut by_address = BTreeMap::<u64, (u64, Vec<String>)>::new();
        for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.is_definition() && it.size() > 0) {
            // The cold part of a function lies apart from it, among code that hardly runs.
            if let Some(name) = symbol.name().ok().filter(|name| !name.contains(".cold")) {
                by_address.entry(symbol.address()).or_insert((symbol.size(), Vec::new())).1.push(name.to_owned());
            }
        }
        let all = by_address.into_values().update(|(_, names)| names.sort());
        let namesakes = all.into_group_map_by(|(_, names)| names[0].clone()).into_values();
        let joined = namesakes.map(|group| {
            let has_namesakes = group.len() > 1;
            let padded = group.iter().map(|(size, _)| size.next_multiple_of(FUNCTION_ALIGNMENT));
            let size = if has_namesakes { padded.sum() } else { group[0].0 };
            Function { size, names: group.into_iter().flat_map(|(_, names)| names).unique().collect(), has_namesakes }
        });
        Ok(Self { architecture: file.architecture(), all: joined.sorted().collect() })
    }
}

/// A name without what a compiler adds to tell builds or copies apart.
fn lasting_name(symbol: &str) -> String {
    let plain = symbol.split(".llvm.").next().unwrap_or(symbol);
    rustc_demangle::try_demangle(plain).map_or(plain.to_owned(), |name| format!("{name:#}"))
}

/// The place of one function of the base, of the head, or of both.
struct Slot {
    /// No other slot has it.
    key: String,
    /// By side.
    functions: [Option<Function>; 2],
}

impl Slot {
    fn has_namesakes(&self) -> bool {
        self.functions.iter().flatten().any(|function| function.has_namesakes)
    }

    fn size(&self, side: usize) -> u64 {
        let size = self.functions[side].as_ref().map_or(0, |function| function.size);
        if self.has_namesakes() { size.next_multiple_of(FUNCTION_ALIGNMENT) } else { size }
    }
}

/// The slots of a program that both sides have.
pub struct Slots {
    architecture: Architecture,
    slots: Vec<Slot>,
}

impl Slots {
    pub fn pair(sides: [Functions; 2]) -> Self {
        let architecture = sides[1].architecture;
        let mut by_name = BTreeMap::<String, [Vec<Function>; 2]>::new();
        for (side, functions) in sides.into_iter().enumerate() {
            for function in functions.all {
                by_name.entry(lasting_name(&function.names[0])).or_default()[side].push(function);
            }
        }
        let mut slots = Vec::new();
        // The instances of a generic function share a name. Those of one size are paired first.
        for (name, [base, head]) in by_name {
            let (mut pairs, mut rest) = (Vec::new(), [Vec::new(), Vec::new()]);
            for found in base.into_iter().merge_join_by(head, |base, head| base.size.cmp(&head.size)) {
                match found.left_and_right() {
                    (Some(base), Some(head)) => pairs.push([Some(base), Some(head)]),
                    (base, head) => {
                        rest[0].extend(base);
                        rest[1].extend(head);
                    }
                }
            }
            let [base, head] = rest;
            pairs.extend(base.into_iter().zip_longest(head).map(|pair| <[_; 2]>::from(pair.left_and_right())));
            slots.extend(
                pairs.into_iter().enumerate().map(|(at, functions)| Slot { key: format!("{name} {at}"), functions }),
            );
        }
        Self { architecture, slots }
    }

    /// The share of the code that lies alike in two linked programs. A linker ignores the order of functions that
    /// have no sections of their own, as in objects that a cache or another machine compiled.
    pub fn share_in_place(&self, programs: [&[u8]; 2]) -> Result<f64> {
        let offsets = |side: usize| {
            let file = object::File::parse(programs[side])?;
            anyhow::Ok(file.symbols().filter_map(|it| Some((it.name().ok()?, it.address() % PAGE))).into_group_map())
        };
        let (offsets, mut in_place, mut all) = ([offsets(0)?, offsets(1)?], 0, 0);
        for slot in &self.slots {
            let offset = |side: usize| offsets[side].get(&*slot.functions[side].as_ref()?.names[0])?.first();
            if let Some((base, head)) = offset(0).zip(offset(1)) {
                all += slot.size(1);
                in_place += if base == head { slot.size(1) } else { 0 };
            }
        }
        Ok(in_place as f64 / all.max(1) as f64)
    }

    /// The slots lie in stretches that each start on a new page. If a slot's size is misjudged, as when its function's
    /// alignment changed, only the rest of its stretch moves. The slots for which that is likeliest have their own.
    pub fn order(&self, layout: usize, side: usize) -> Order {
        let hash = |text: &str| xxh3_64_with_seed(text.as_bytes(), layout as u64);
        let shuffled = self.slots.iter().sorted_by_cached_key(|slot| hash(&slot.key));
        let (namesakes, single): (Vec<&Slot>, Vec<&Slot>) = shuffled.partition(|slot| slot.has_namesakes());
        let (same, changed): (Vec<&Slot>, Vec<&Slot>) =
            single.into_iter().partition(|slot| slot.size(0) == slot.size(1));
        let kinds =
            [(&same, FEWEST_IN_STRETCH[0]), (&changed, FEWEST_IN_STRETCH[1]), (&namesakes, FEWEST_IN_STRETCH[1])];
        let stretches = kinds.map(|(slots, fewest)| slots.chunks(slots.len().div_ceil(MOST_STRETCHES).max(fewest)));
        let mut order = Order { layout, architecture: self.architecture, pieces: Vec::new() };
        // However few the functions are, the layouts start them at each offset into a cache line in turn.
        let shift =
            |salt: &str| hash(salt) % PAGE / CACHE_LINE * CACHE_LINE + layout as u64 * FUNCTION_ALIGNMENT % CACHE_LINE;
        for stretch in stretches.into_iter().flatten() {
            order.fill(CACHE_LINE + shift(&stretch[0].key), PAGE);
            for slot in stretch {
                let spare = slot.size(1 - side).saturating_sub(slot.size(side));
                match &slot.functions[side] {
                    Some(function) => order.pieces.push(Piece::Function(function.names.clone())),
                    None => order.fill(spare, FUNCTION_ALIGNMENT),
                }
                // Whichever of them comes last, this ends at the same address.
                if slot.has_namesakes() {
                    order.fill(FUNCTION_ALIGNMENT, FUNCTION_ALIGNMENT);
                }
                if slot.functions[side].is_some() && spare > 0 {
                    order.fill(spare, 1);
                }
                // A function that one side lacks may be aligned otherwise than its filler.
                if slot.functions.contains(&None) {
                    order.fill(CACHE_LINE + shift(&slot.key) % CACHE_LINE, CACHE_LINE);
                }
            }
        }
        // Code without sections of its own follows, and then the data.
        order.fill(FUNCTION_ALIGNMENT, PAGE);
        order
    }
}

enum Piece {
    Function(Vec<String>),
    Filler { name: String, size: u64, alignment: u64 },
}

/// One side's code in one layout.
pub struct Order {
    pub layout: usize,
    architecture: Architecture,
    pieces: Vec<Piece>,
}

impl Order {
    fn fill(&mut self, size: u64, alignment: u64) {
        self.pieces.push(Piece::Filler { name: format!("pipa_db_filler_{}", self.pieces.len()), size, alignment });
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.pieces.iter().flat_map(|piece| match piece {
            Piece::Function(names) => names,
            Piece::Filler { name, .. } => std::slice::from_ref(name),
        })
    }

    pub fn fillers(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(|piece| if let Piece::Filler { name, .. } = piece { Some(&**name) } else { None })
    }

    /// For lld's `--symbol-ordering-file`.
    pub fn symbols(&self) -> String {
        self.names().join("\n")
    }

    /// For GNU ld, which adds it to its own script.
    pub fn linker_script(&self) -> String {
        let is_plain = |name: &&String| !name.contains(['"', '*', '?', '[', '\\']);
        let sections = self
            .names()
            .filter(is_plain)
            .map(|name| ["", "startup.", "hot."].map(|kind| format!("*(\".text.{kind}{name}\")")).join(" "));
        format!("SECTIONS {{ .text.ordered : {{\n{}\n}} }} INSERT BEFORE .text;\n", sections.format("\n"))
    }

    /// An object file with a section for each filler. Its symbols are no functions, so no profile lists them.
    pub fn filler_object(&self) -> Result<Vec<u8>> {
        let mut object = Object::new(BinaryFormat::Elf, self.architecture, Endianness::default());
        // Without this, the program's stack would become executable.
        object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
        for piece in &self.pieces {
            let Piece::Filler { name, size, alignment } = piece else { continue };
            let section = object.add_section(Vec::new(), format!(".text.{name}").into_bytes(), SectionKind::Text);
            object.set_section_data(section, vec![0; *size as usize], *alignment);
            object.add_symbol(Symbol {
                name: name.clone().into_bytes(),
                value: 0,
                size: 0,
                kind: SymbolKind::Data,
                scope: SymbolScope::Linkage,
                weak: false,
                section: SymbolSection::Section(section),
                flags: SymbolFlags::None,
            });
        }
        Ok(object.write()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a linker would put each function.
    fn addresses(order: &Order, sizes: &[(&str, u64)]) -> BTreeMap<String, u64> {
        let (mut end, mut found) = (0_u64, BTreeMap::new());
        for piece in &order.pieces {
            let (name, size, alignment) = match piece {
                Piece::Function(names) => (Some(&names[0]), sizes.iter().find(|it| it.0 == names[0]).unwrap().1, 16),
                Piece::Filler { size, alignment, .. } => (None, *size, *alignment),
            };
            found.extend(name.map(|name| (name.clone(), end.next_multiple_of(alignment))));
            end = end.next_multiple_of(alignment) + size;
        }
        found.insert("end".to_owned(), end);
        found
    }

    fn functions(sizes: &[(&str, u64)]) -> Functions {
        let function = |&(name, size): &(&str, u64)| Function { size, names: vec![name.into()], has_namesakes: false };
        Functions { architecture: Architecture::X86_64, all: sizes.iter().map(function).collect() }
    }

    #[test]
    fn a_misjudged_size_moves_few_other_functions() {
        let names = (0..3000).map(|number| format!("f{number}")).collect_vec();
        let believed = names.iter().map(|name| (name.as_str(), 100)).collect_vec();
        let (slots, mut real) = (Slots::pair([functions(&believed), functions(&believed)]), believed.clone());
        real[0].1 += 16;
        for layout in 0..4 {
            let (old, new) = (addresses(&slots.order(layout, 0), &believed), addresses(&slots.order(layout, 1), &real));
            let moved = names.iter().filter(|name| old[*name] % PAGE != new[*name] % PAGE).count();
            assert!(moved < names.len() / 20, "{moved}");
        }
    }

    #[test]
    fn what_both_sides_have_lies_at_one_address_which_differs_from_layout_to_layout() {
        let base = [("same", 100), ("too", 7), ("grows", 30), ("shrinks", 900), ("removed", 55)];
        let head = [("same", 100), ("too", 7), ("grows", 333), ("shrinks", 1), ("added", 4100)];
        let slots = Slots::pair([functions(&base), functions(&head)]);
        let mut offsets = Vec::new();
        for layout in 0..8 {
            let (mut old, mut new) =
                (addresses(&slots.order(layout, 0), &base), addresses(&slots.order(layout, 1), &head));
            assert!(old.remove("removed").is_some() && new.remove("added").is_some());
            assert_eq!(old, new);
            offsets.push([old["same"], old["grows"]]);
        }
        assert!((0..2).all(|function| offsets.iter().map(|it| it[function] % CACHE_LINE).unique().count() > 1));
    }
}
