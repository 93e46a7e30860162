//! The operators, which names and expressions share.

/// Each operator's code and symbol, by its number of operands. Those listed first have a form of their own.
const OPERATORS: [&str; 3] = [
    "nw new na new[] cl () ix [] qu ? pt -> dt .",
    "ps + ng - ad & de * co ~ nt ! pp ++ mm -- dl delete da delete[] aw co_await",
    "pl + mi - ml * dv / rm % an & or | eo ^ aS = pL += mI -= mL *= dV /= rM %= aN &= oR |= eO ^= ls << rs >> lS <<= \
     rS >>= eq == ne != lt < gt > le <= ge >= ss <=> aa && oo || cm , pm ->* ds .*",
];

/// An operator's symbol and its number of operands.
pub fn operator(code: &str) -> Option<(&'static str, usize)> {
    OPERATORS.iter().enumerate().find_map(|(operands, list)| {
        let mut pairs = itertools::Itertools::tuples(list.split(' '));
        pairs.find(|(known, _)| *known == code).map(|(_, symbol)| (symbol, operands))
    })
}
