//! Writes a binary's instructions as shared lists.
//!
//! A function that has only moved differs in its addresses, in the distances to what it calls and reads, and perhaps
//! in its line numbers. Those go into the placement, and the rest is the same list in every build.

use std::borrow::Cow;
use std::io::Write;
use std::ops::RangeInclusive;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::{ListHash, ROWS_PER_LIST, Strings, enlist};
use crate::model::facts::{Facts, Instruction};
use crate::model::{Address, Set};
use crate::store::bulk::{self, row};
use crate::store::facts::row_id;

const LONGEST: usize = 128;
/// Numbers in operands that may be addresses or distances. Others are the same in every build.
const MAY_MOVE: RangeInclusive<u64> = 0x100..=0xffff_ffff;
/// Stands for the number in the text of the operands.
pub(super) const HOLE: &str = "\u{1}";
/// Lists are made in batches of this many, which bounds the memory.
const BATCH: usize = 1024;

/// A row of `_listed_instructions`.
#[derive(Hash)]
struct Listed<'a> {
    distance: u16,
    size: u32,
    mnemonic: &'a str,
    operands: Cow<'a, str>,
    slot: Option<u16>,
    jump: Option<i64>,
    has_target: bool,
    target_name: Option<&'a str>,
    /// The file's slot, the line from the base in the next slot, and the column.
    line: Option<(u16, i64, Option<u32>)>,
    chain: Option<&'a str>,
}

/// Some instructions, with the addresses of the unbroken code that they are part of.
type Piece<'a> = (&'a [Instruction], RangeInclusive<Address>);

struct List<'a> {
    rows: Vec<Listed<'a>>,
    hash: ListHash,
    width: usize,
    numbers: Vec<u8>,
}

/// Writes the lists that hold an instruction which is not stored yet, in the place of those that they supersede.
pub fn save(connection: &Connection, facts: &Facts) -> Result<()> {
    if facts.instructions.iter().all(|instruction| instruction.is_stored) {
        return Ok(());
    }
    let module = facts.module.id.0;
    let mut select = connection.prepare_cached("SELECT address, reach FROM _code_placements WHERE module_id = ?")?;
    let mut superseded: Set<(i64, i64)> = select.query_map([module], |row| row.try_into())?.try_collect()?;
    superseded.retain(|&(address, _)| !facts.is_outlined(Address(address.cast_unsigned())));
    let mut pieces = pieces(&facts.instructions);
    pieces.retain(|(piece, _)| !(piece.iter().all(|it| it.is_stored) && superseded.remove(&extent(piece))));
    let mut delete = connection.prepare_cached("DELETE FROM _code_placements WHERE module_id = ? AND address = ?")?;
    superseded.into_iter().try_for_each(|(address, _)| delete.execute([module, address]).map(drop))?;
    // Other threads make the next batch while this one writes.
    let (mut strings, mut ready) = (Strings::new(connection)?, (&pieces[..0], Vec::new()));
    for batch in pieces.chunks(BATCH) {
        let mut lists = Vec::new();
        rayon::in_place_scope(|threads| {
            threads.spawn(|_| lists = batch.par_iter().map(|piece| List::new(facts, piece)).collect());
            write(connection, facts, ready.0, &ready.1, &mut strings)
        })?;
        ready = (batch, lists);
    }
    write(connection, facts, ready.0, &ready.1, &mut strings)
}

fn pieces(instructions: &[Instruction]) -> Vec<Piece<'_>> {
    let follows = |a: &Instruction, b: &Instruction| {
        a.function == b.function
            && i64::from(a.decoded.size) * LONGEST as i64 <= ROWS_PER_LIST
            && a.decoded.address.0.cast_signed().checked_add(a.decoded.size.into())
                == Some(b.decoded.address.0.cast_signed())
    };
    let stretches = instructions.chunk_by(follows).flat_map(|stretch| {
        let addresses = stretch[0].decoded.address..=stretch[stretch.len() - 1].decoded.address;
        stretch.chunks(LONGEST).map(move |piece| (piece, addresses.clone()))
    });
    stretches.collect()
}

/// The address of the first, and the distance to the last.
fn extent(piece: &[Instruction]) -> (i64, i64) {
    let [first, last] = [0, piece.len() - 1].map(|at| piece[at].decoded.address.0.cast_signed());
    (first, last - first)
}

fn write(
    connection: &Connection,
    facts: &Facts,
    pieces: &[Piece<'_>],
    lists: &[List<'_>],
    strings: &mut Strings<'_>,
) -> Result<()> {
    let listings = enlist(connection, lists.iter().map(|list| list.hash))?;
    let new = lists.iter().zip(&listings).filter(|(_, listing)| listing.is_new);
    let rows =
        new.flat_map(|(list, listing)| list.rows.iter().map(|it| (listing.first_row, it))).map(|(first_row, it)| {
            anyhow::Ok(row![
                first_row + i64::from(it.distance),
                it.size,
                strings.id(it.mnemonic)?,
                strings.id(&it.operands)?,
                it.slot.map(u32::from),
                it.jump,
                it.has_target,
                strings.optional_id(it.target_name)?,
                it.line.map(|line| u32::from(line.0)),
                it.line.map(|line| line.1),
                it.line.and_then(|line| line.2),
                strings.optional_id(it.chain)?,
            ])
        });
    rows.process_results(|rows| bulk::insert(connection, "_listed_instructions", rows))??;
    let placements = pieces.iter().zip(lists).zip(&listings).map(|(((piece, _), list), listing)| {
        let (module, (address, reach)) = (facts.module.id, extent(piece));
        row![
            module.0,
            address,
            reach,
            row_id(module, piece[0].function.0),
            listing.first_row,
            list.width,
            &*list.numbers
        ]
    });
    bulk::insert(connection, "_code_placements", placements)
}

impl<'a> List<'a> {
    fn new(facts: &'a Facts, (piece, stretch): &Piece<'a>) -> Self {
        let (mut numbers, mut files): (Vec<i64>, Vec<(_, u16)>) = Default::default();
        let start = piece[0].decoded.address.0;
        let rows = piece.iter().map(|Instruction { decoded, target_name, line, inlined, .. }| {
            let (operands, number) = with_hole(decoded.spelling.operands(), decoded.target);
            let jump =
                decoded.target.filter(|target| stretch.contains(target)).map(|it| it.0.wrapping_sub(start) as i64);
            let slot = number.filter(|_| jump.is_none()).map(|number| {
                numbers.push(number.cast_signed());
                numbers.len() as u16 - 1
            });
            let chain = inlined.map(|chain| &*facts.inline_chains[chain.index()].0);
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
                mnemonic: decoded.spelling.mnemonic(),
                operands,
                slot,
                jump,
                has_target: decoded.target.is_some(),
                target_name: target_name.as_deref(),
                line,
                chain,
            }
        });
        let rows = rows.collect_vec();
        let length =
            |number: &i64| number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1 + usize::from(*number < 0);
        let (width, mut digits) = (numbers.iter().map(length).max().unwrap_or(0), Vec::new());
        numbers.iter().for_each(|number| write!(digits, "{number:width$}").expect("a vector takes any bytes"));
        Self { hash: ListHash::new("instructions", &rows), rows, width, numbers: digits }
    }
}

/// The operands with [`HOLE`] for the number that may differ in another build, and that number.
fn with_hole(operands: &str, target: Option<Address>) -> (Cow<'_, str>, Option<u64>) {
    let literals = operands.as_bytes().windows(2).positions(|pair| pair == b"0x").map(|at| at + 1).filter_map(|at| {
        let length = operands.bytes().skip(at + 1).take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')).count();
        let digits = &operands[at + 1..][..length];
        // The view prints no leading zeros.
        let number = u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('0'))?;
        Some((at + 1..at + 1 + digits.len(), number))
    });
    let is_moving = |number: &u64| target.map_or(MAY_MOVE.contains(number), |target| target.0 == *number);
    match literals.filter(|(_, number)| is_moving(number)).max_by_key(|(_, number)| *number) {
        Some((digits, number)) => {
            ([&operands[..digits.start], HOLE, &operands[digits.end..]].concat().into(), Some(number))
        }
        None => (operands.into(), target.map(|target| target.0)),
    }
}
