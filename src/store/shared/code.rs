//! Writes a binary's instructions as shared lists.
//!
//! A function that has only moved differs in its addresses, in the distances to what it calls and reads, and perhaps
//! in its line numbers. Those go into the placement, and the rest is the same list in every build.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::{ListHash, ROWS_PER_LIST, StringIds, enlist};
use crate::model::facts::{Facts, Instruction, ModuleId};
use crate::model::{Address, Set};
use crate::store::bulk::{self, row};
use crate::store::facts::row_id;

const LONGEST: usize = 128;

/// Where a list lies: the address of its first instruction, and the distance to its last.
type Extent = (i64, i64);

/// Where the stored lists of a binary lie.
#[derive(Default)]
pub struct StoredLists(Set<Extent>);

impl StoredLists {
    pub fn load(connection: &Connection, module: ModuleId) -> Result<Self> {
        let mut select =
            connection.prepare_cached("SELECT address, reach FROM _code_placements WHERE module_id = ?")?;
        Ok(Self(select.query_map([module.0], |row| row.try_into())?.try_collect()?))
    }
}

/// The lists that hold an instruction which is not stored yet. Making them needs no database, so any thread can.
#[derive(Default)]
pub struct NewCode {
    instructions: Vec<Instruction>,
    lists: Vec<List>,
    /// The addresses of the stored lists that these take the place of.
    superseded: Vec<i64>,
}

struct List {
    piece: Piece,
    hash: ListHash,
    /// The placement's numbers in decimal, each of `width` characters.
    digits: Vec<u8>,
    width: usize,
}

/// Some consecutive instructions.
struct Piece {
    positions: Range<usize>,
    /// The addresses of the unbroken code that they are part of.
    stretch: RangeInclusive<Address>,
}

/// A row of `_listed_instructions`.
#[derive(Hash)]
struct Listed<'a> {
    distance: u16,
    size: u32,
    spelling_hash: u64,
    slot: Option<u16>,
    jump: Option<i64>,
    has_target: bool,
    target_name: Option<&'a str>,
    /// The file's slot, the line from the base in the next slot, and the column.
    line: Option<(u16, i64, Option<u32>)>,
    chain: Option<&'a str>,
}

impl NewCode {
    /// Takes the instructions out of `facts`, which keep their outlines.
    pub fn take(facts: &mut Facts, StoredLists(mut superseded): StoredLists) -> Self {
        superseded.retain(|&(address, _)| !facts.is_outlined(Address(address.cast_unsigned())));
        let instructions = facts.take_instructions();
        if instructions.iter().all(|instruction| instruction.is_stored) {
            return Self::default();
        }
        let mut pieces = pieces(&instructions);
        pieces.retain(|piece| {
            let own = &instructions[piece.positions.clone()];
            !(own.iter().all(|instruction| instruction.is_stored) && superseded.remove(&extent(own)))
        });
        let lists = pieces.into_par_iter().map(|piece| List::new(facts, &instructions, piece)).collect();
        Self { instructions, lists, superseded: superseded.into_iter().map(|(address, _)| address).collect() }
    }

    /// `facts` are those that it was taken from.
    pub fn save(&self, connection: &Connection, facts: &Facts) -> Result<()> {
        let module = facts.module.id;
        let mut delete =
            connection.prepare_cached("DELETE FROM _code_placements WHERE module_id = ? AND address = ?")?;
        self.superseded.iter().try_for_each(|&address| delete.execute([module.0, address]).map(drop))?;
        let listings = enlist(connection, self.lists.iter().map(|list| list.hash))?;
        let of_list = |list: &List| &self.instructions[list.piece.positions.clone()];
        let new = || self.lists.iter().zip(&listings).filter(|(_, listing)| listing.is_new);

        let texts = new().flat_map(|(list, _)| of_list(list)).flat_map(|instruction| {
            let (spelling, target_name) = (&instruction.decoded.spelling, instruction.target_name.as_deref());
            [Some(spelling.mnemonic()), Some(spelling.operands()), target_name, chain_of(instruction, facts)]
        });
        let strings = StringIds::store(connection, texts.flatten())?;
        let rows = new().flat_map(|(list, listing)| {
            let (rows, _) = listed(facts, of_list(list), &list.piece.stretch);
            rows.into_iter().zip(of_list(list)).map(|(it, Instruction { decoded, .. })| {
                row![
                    listing.first_row + i64::from(it.distance),
                    it.size,
                    strings.of(decoded.spelling.mnemonic()),
                    strings.of(decoded.spelling.operands()),
                    it.slot.map(u32::from),
                    it.jump,
                    it.has_target,
                    strings.of_optional(it.target_name),
                    it.line.map(|line| u32::from(line.0)),
                    it.line.map(|line| line.1),
                    it.line.and_then(|line| line.2),
                    strings.of_optional(it.chain),
                ]
            })
        });
        bulk::insert_made_alongside(connection, "_listed_instructions", rows)?;

        let placements = self.lists.iter().zip(&listings).map(|(list, listing)| {
            let ((address, reach), function) = (extent(of_list(list)), row_id(module, of_list(list)[0].function.0));
            row![module.0, address, reach, function, listing.first_row, list.width, &*list.digits]
        });
        bulk::insert(connection, "_code_placements", placements)
    }
}

fn pieces(instructions: &[Instruction]) -> Vec<Piece> {
    let follows = |a: &Instruction, b: &Instruction| {
        a.function == b.function
            && i64::from(a.decoded.size) * LONGEST as i64 <= ROWS_PER_LIST
            && a.decoded.address.0.cast_signed().checked_add(a.decoded.size.into())
                == Some(b.decoded.address.0.cast_signed())
    };
    let (mut pieces, mut start) = (Vec::new(), 0);
    for stretch in instructions.chunk_by(follows) {
        let addresses = stretch[0].decoded.address..=stretch[stretch.len() - 1].decoded.address;
        for piece in stretch.chunks(LONGEST) {
            pieces.push(Piece { positions: start..start + piece.len(), stretch: addresses.clone() });
            start += piece.len();
        }
    }
    pieces
}

fn extent(piece: &[Instruction]) -> Extent {
    let [first, last] = [0, piece.len() - 1].map(|at| piece[at].decoded.address.0.cast_signed());
    (first, last - first)
}

fn chain_of<'a>(instruction: &Instruction, facts: &'a Facts) -> Option<&'a str> {
    instruction.inlined.map(|chain| &*facts.inline_chains[chain.index()].0)
}

impl List {
    fn new(facts: &Facts, instructions: &[Instruction], piece: Piece) -> Self {
        let (rows, numbers) = listed(facts, &instructions[piece.positions.clone()], &piece.stretch);
        let length =
            |number: &i64| number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1 + usize::from(*number < 0);
        let (width, mut digits) = (numbers.iter().map(length).max().unwrap_or(0), Vec::new());
        numbers.iter().for_each(|number| write!(digits, "{number:width$}").expect("a vector takes any bytes"));
        Self { piece, hash: ListHash::new("instructions", &rows), digits, width }
    }
}

/// The rows of a list, and the numbers of its placement.
fn listed<'a>(
    facts: &'a Facts,
    piece: &'a [Instruction],
    stretch: &RangeInclusive<Address>,
) -> (Vec<Listed<'a>>, Vec<i64>) {
    let (mut numbers, mut files): (Vec<i64>, Vec<(_, u16)>) = Default::default();
    let start = piece[0].decoded.address.0;
    let rows = piece.iter().map(|instruction @ Instruction { decoded, target_name, line, .. }| {
        let jump = decoded.target().filter(|target| stretch.contains(target)).map(|it| it.0.wrapping_sub(start) as i64);
        let slot = decoded.number.value().filter(|_| jump.is_none()).map(|number| {
            numbers.push(number.cast_signed());
            numbers.len() as u16 - 1
        });
        let chain = chain_of(instruction, facts);
        let line = line.map(|line| {
            // An edit may move an inlined function's lines and not its caller's.
            let source = (line.file, chain.and_then(|chain| chain.lines().next()));
            let known = files.iter().find(|(known, _)| *known == source).map(|(_, slot)| *slot);
            let slot = known.unwrap_or_else(|| {
                files.push((source, numbers.len() as u16));
                numbers.extend([line.file.0, line.number].map(i64::from));
                numbers.len() as u16 - 2
            });
            (slot, i64::from(line.number) - numbers[usize::from(slot) + 1], line.column)
        });
        Listed {
            distance: (decoded.address.0 - start) as u16,
            size: decoded.size,
            spelling_hash: decoded.spelling.hash,
            slot,
            jump,
            has_target: decoded.target().is_some(),
            target_name: target_name.as_deref(),
            line,
            chain,
        }
    });
    (rows.collect(), numbers)
}
