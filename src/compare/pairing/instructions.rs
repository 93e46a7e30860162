//! Instructions keep their partner when the code around them moves.

use std::sync::LazyLock;

use regex::Regex;

use super::{Pairs, Partners};
use crate::compare::Side;

/// Fewer equal instructions than this, out of order, are chance and not a block that moved.
const SHORTEST_MOVED_BLOCK: usize = 4;

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub mnemonic: &'a str,
    pub operands: &'a str,
    /// Whether it is a direct call or jump.
    pub is_branch: bool,
}

impl Operation<'_> {
    /// The instruction without what depends on where things were placed.
    fn placeless(&self) -> String {
        static RELATIVE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)(rip|pc)( [+-] |, #-?)\w+").expect("the pattern is a constant"));
        let ends_in_address = self.is_branch || matches!(self.mnemonic, "adr" | "adrp" | "auipc");
        let operands = match ends_in_address {
            true => self.operands.rsplit_once(',').map_or("", |(others, _)| others),
            false => self.operands,
        };
        [self.mnemonic, " ", &RELATIVE.replace(operands, "$1")].concat()
    }
}

pub fn pair_instructions(base: &[Operation<'_>], head: &[Operation<'_>]) -> Pairs {
    instruction_partners([base, head]).0.into_pairs()
}

/// Equal instructions are paired first, then blocks that moved, and then those that differ only in their operands.
/// Also returns the texts that were compared.
pub fn instruction_partners(code: [&[Operation<'_>]; 2]) -> (Partners, [Vec<String>; 2]) {
    let texts = code.map(|operations| operations.iter().map(Operation::placeless).collect::<Vec<_>>());
    let text = |side: Side, at: usize| texts[side][at].as_str();
    let mut partners = Partners::new(code[Side::Base].len(), code[Side::Head].len());
    let everything = partners.everything();
    partners.join_equal(&everything, text, |_| true);
    partners.join_equal(&everything, text, |block| block.len() >= SHORTEST_MOVED_BLOCK);
    for gap in partners.facing_gaps(&everything) {
        partners.join_equal(&gap, |side, at| code[side][at].mnemonic, |_| true);
    }
    (partners, texts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(listing: &str) -> Vec<Operation<'_>> {
        let parts = listing.split("; ").map(|text| text.split_once(' ').unwrap_or((text, "")));
        parts.map(|(mnemonic, operands)| Operation { mnemonic, operands, is_branch: mnemonic == "jne" }).collect()
    }

    #[test]
    fn addresses_and_registers_do_not_part_instructions() {
        let base = code("lea rax, [rip + 0x10]; add rbx, 1; nop; jne 0x1000; ret");
        let head = code("push rbp; lea rax, [rip - 0x99]; add rcx, 1; jne 0x2000; ret");
        assert_eq!(base[0].placeless(), head[1].placeless());
        assert_eq!(base[3].placeless(), head[3].placeless());
        let expected = [
            (None, Some(0)),
            (Some(0), Some(1)),
            (Some(1), Some(2)),
            (Some(2), None),
            (Some(3), Some(3)),
            (Some(4), Some(4)),
        ];
        assert_eq!(pair_instructions(&base, &head), expected);
    }
}
