//! Which instruction of one build is which of another.

use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::build::{BuildKey, Extent};
use super::functions::{Group, Matching};
use crate::compare::pairing::{Operation, instruction_partners};
use crate::compare::{Side, Status};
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

    /// The functions that are aligned, by their name in the head.
    aligned: Set<String>,
    counterparts: Map<(Side, i64), Counterpart>,
}

impl<'a> CodeMatching<'a> {
    pub fn new(functions: Rc<Matching<'a>>) -> Self {
        Self { functions, aligned: Set::default(), counterparts: Map::default() }
    }

    /// What the other side has for an address of `side`.
    pub fn counterpart(&mut self, side: Side, function: &str, address: i64) -> Result<Counterpart> {
        let functions = Rc::clone(&self.functions);
        if functions.builds.iter().all(|build| !build.key.is_lasting()) {
            // Nothing is known of either binary, and so nothing says that they differ.
            return Ok(Counterpart { address: Some(address), status: Status::Same, is_guess: true });
        }
        let unknown = Counterpart { address: None, status: Status::Changed, is_guess: true };
        let Some(group) = functions.group(side, function) else {
            return Ok(Counterpart { is_guess: false, ..unknown });
        };
        if let Some(address) = same_code(&functions, group, side, address) {
            return Ok(Counterpart { address: Some(address), status: Status::Same, is_guess: false });
        }
        if self.aligned.insert(functions.name(group, Side::Head).to_owned()) {
            self.align(&functions, group)?;
        }
        Ok(self.counterparts.get(&(side, address)).copied().unwrap_or(unknown))
    }

    fn align(&mut self, functions: &Matching<'_>, group: &Group) -> Result<()> {
        let code = [listing(functions, group, Side::Base)?, listing(functions, group, Side::Head)?];
        let is_whole = Side::BOTH.map(|side| {
            let size =
                functions.members(group, side).filter_map(|(_, function)| function.size()).fold(0, i64::saturating_add);
            code[side].iter().map(|instruction| instruction.length).sum::<i64>() >= size
        });
        let is_guess = is_whole.contains(&false);
        let operations = code.each_ref().map(|code| code.iter().map(Instruction::operation).collect_vec());
        let (partners, texts) = instruction_partners([&operations[Side::Base], &operations[Side::Head]]);
        for side in Side::BOTH {
            for (at, instruction) in code[side].iter().enumerate() {
                let partner = partners.of(side, at);
                let status = match partner {
                    Some(partner) => Status::changed_if(texts[side.other()][partner] != texts[side][at]),
                    None if is_whole[side.other()] => Status::only_on(side),
                    None => Status::Changed,
                };
                let address = partner.map(|partner| code[side.other()][partner].address);
                self.counterparts.insert((side, instruction.address), Counterpart { address, status, is_guess });
            }
        }
        Ok(())
    }
}

/// The same distance into a symbol of the other side that has the same code. That needs no instructions.
fn same_code(functions: &Matching<'_>, group: &Group, side: Side, address: i64) -> Option<i64> {
    let symbols = |side| functions.members(group, side).flat_map(|(_, function)| &function.symbols);
    let offset = |symbol: &Extent| {
        address.checked_sub(symbol.address?).filter(|offset| (0..symbol.size.unwrap_or(0)).contains(offset))
    };
    let (own, offset) = symbols(side).find_map(|symbol| Some((symbol, offset(symbol)?)))?;
    let is_alike = |symbol: &&Extent| own.hash.is_some() && (symbol.hash, symbol.size) == (own.hash, own.size);
    let rank = symbols(side).filter(is_alike).position(|symbol| symbol.address == own.address)?;
    symbols(side.other()).filter(is_alike).nth(rank)?.address?.checked_add(offset)
}

/// The stored instructions of a side's functions, symbol by symbol.
fn listing(functions: &Matching<'_>, group: &Group, side: Side) -> Result<Vec<Instruction>> {
    let build = &functions.builds[side];
    let BuildKey::Binary(id) = &build.key else { return Ok(Vec::new()) };
    let sql = "SELECT address, length, mnemonic, operands, target IS NOT NULL FROM instructions
               WHERE build_id = ?1 AND function = ?4 AND address >= ?2 AND address < ?2 + ?3 ORDER BY address";
    let mut listing = Vec::new();
    let symbols =
        functions.members(group, side).flat_map(|(name, function)| function.symbols.iter().map(move |it| (name, it)));
    // By size, as the order of a function's parts in the binary may differ.
    for (name, symbol) in symbols.sorted_by_key(|(_, symbol)| std::cmp::Reverse(symbol.size)) {
        for (address, length, mnemonic, operands, is_branch) in
            build.selection.snapshot.select(sql, (id, symbol.address, symbol.size, name))?
        {
            listing.push(Instruction { address, length, mnemonic, operands, is_branch });
        }
    }
    Ok(listing)
}
