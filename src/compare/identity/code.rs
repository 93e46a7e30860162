//! Which instruction of one build is which of another.

use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::build::{Build, BuildKey, Symbol};
use super::functions::{Group, Matching};
use crate::compare::pairing::{Operation, instruction_partners};
use crate::compare::{Side, Status, select};
use crate::model::{Map, Set};

struct Instruction {
    address: i64,
    length: i64,
    mnemonic: String,
    operands: String,
    is_branch: bool,
}

impl Instruction {
    fn operation(&self) -> Operation<'_> {
        Operation { mnemonic: &self.mnemonic, operands: &self.operands, is_branch: self.is_branch }
    }
}

#[derive(Clone, Copy)]
pub struct Counterpart {
    pub address: Option<i64>,
    pub status: Status,
    /// Whether only some of the function's instructions were there to align.
    pub is_guess: bool,
}

pub struct CodeMatching<'a> {
    functions: Rc<Matching<'a>>,
    /// Each side's instructions, by function, in order.
    listings: [Map<String, Vec<Instruction>>; 2],
    /// The functions that are aligned, by their name in the head.
    aligned: Set<String>,
    counterparts: Map<(Side, i64), Counterpart>,
}

impl<'a> CodeMatching<'a> {
    pub fn new(functions: Rc<Matching<'a>>) -> Result<Self> {
        let listings = [listing(&functions.builds[Side::Base])?, listing(&functions.builds[Side::Head])?];
        Ok(Self { functions, listings, aligned: Set::default(), counterparts: Map::default() })
    }

    /// What the other side has for an address of `side`.
    pub fn counterpart(&mut self, side: Side, function: &str, address: i64) -> Counterpart {
        let functions = Rc::clone(&self.functions);
        if functions.builds.iter().all(|build| !build.key.is_lasting()) {
            // Nothing is known of either binary, and so nothing says that they differ.
            return Counterpart { address: Some(address), status: Status::Same, is_guess: true };
        }
        let unknown = Counterpart { address: None, status: Status::Changed, is_guess: true };
        let Some(group) = functions.group(side, function) else { return Counterpart { is_guess: false, ..unknown } };
        if let Some(address) = same_code(&functions, group, side, address) {
            return Counterpart { address: Some(address), status: Status::Same, is_guess: false };
        }
        if self.aligned.insert(functions.name(group, Side::Head).to_owned()) {
            self.align(&functions, group);
        }
        self.counterparts.get(&(side, address)).copied().unwrap_or(unknown)
    }

    fn align(&mut self, functions: &Matching<'_>, group: &Group) {
        let code = Side::BOTH.map(|side| {
            functions.members(group, side).filter_map(|(name, _)| self.listings[side].get(name)).flatten().collect_vec()
        });
        let is_whole = Side::BOTH.map(|side| {
            let size: i64 = functions.members(group, side).filter_map(|(_, function)| function.size()).sum();
            code[side].iter().map(|instruction| instruction.length).sum::<i64>() >= size
        });
        let is_guess = is_whole.contains(&false);
        let operations =
            code.each_ref().map(|code| code.iter().map(|instruction| instruction.operation()).collect_vec());
        let partners = instruction_partners([&operations[Side::Base], &operations[Side::Head]]);
        for side in Side::BOTH {
            for (at, instruction) in code[side].iter().enumerate() {
                let partner = partners.of(side, at).map(|at| code[side.other()][at]);
                let status = match partner {
                    Some(partner) => {
                        Status::changed_if(partner.operation().placeless() != instruction.operation().placeless())
                    }
                    None if is_whole[side.other()] => Status::only_on(side),
                    None => Status::Changed,
                };
                let address = partner.map(|partner| partner.address);
                self.counterparts.insert((side, instruction.address), Counterpart { address, status, is_guess });
            }
        }
    }
}

/// The same distance into a symbol of the other side that has the same code. That needs no instructions.
fn same_code(functions: &Matching<'_>, group: &Group, side: Side, address: i64) -> Option<i64> {
    let symbols = |side| functions.members(group, side).flat_map(|(_, function)| &function.symbols);
    let offset = |symbol: &Symbol| {
        address.checked_sub(symbol.address?).filter(|offset| (0..symbol.size.unwrap_or(0)).contains(offset))
    };
    let (own, offset) = symbols(side).find_map(|symbol| Some((symbol, offset(symbol)?)))?;
    let is_alike = |symbol: &&Symbol| own.hash.is_some() && (symbol.hash, symbol.size) == (own.hash, own.size);
    let rank = symbols(side).filter(is_alike).position(|symbol| symbol.address == own.address)?;
    symbols(side.other()).filter(is_alike).nth(rank)?.address?.checked_add(offset)
}

fn listing(build: &Build<'_>) -> Result<Map<String, Vec<Instruction>>> {
    let mut listing: Map<String, Vec<Instruction>> = Map::default();
    if let BuildKey::Binary(id) = &build.key {
        let sql = "SELECT function, address, length, mnemonic, operands, target IS NOT NULL FROM instructions
                   WHERE build_id = ? ORDER BY address";
        for (function, address, length, mnemonic, operands, is_branch) in select(build.connection, sql, [id])? {
            listing.entry(function).or_default().push(Instruction { address, length, mnemonic, operands, is_branch });
        }
    }
    Ok(listing)
}
