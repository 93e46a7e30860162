//! What each writer of callgrind's format means by its events and names. The format itself has no units.

use std::sync::LazyLock;

use regex::Regex;

use crate::format::callgrind::Parser;
use crate::model::{Direction, EvidenceKind, Quantity, Unit};

/// The counters of valgrind's own tools, besides `Ir`.
const SIMULATED: &str = "Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw I2mr D2mr D2mw ILdmr DLdmr DLdmw Bc Bcm Bi Bim Ge sysCount \
    AcCost1 SpLoss1 AcCost2 SpLoss2 curBk totBk";

/// An event's quantity, and what to multiply its costs by to have them in its unit.
pub fn meaning(name: &str, parser: &Parser) -> (Quantity, u64) {
    use EvidenceKind::{Exact, Measured};
    let time = |nanoseconds: u64| (Quantity::cost(Unit::Nanoseconds, Measured), nanoseconds);
    let plain = |unit, evidence| (Quantity::cost(unit, evidence), 1);
    let samples = || plain(Unit::Count, EvidenceKind::scaled_by(1.0));
    let creator = parser.creator.as_deref().unwrap_or_default().split([' ', '-']).next().unwrap_or_default();
    match (creator, name) {
        // It writes a number of samples under any name.
        ("stackprof", _) => samples(),
        (_, "Ir") => plain(Unit::Instructions, Exact),
        (_, "curB" | "totB") => plain(Unit::Bytes, Exact),
        (_, "totFdB") => (Quantity::neutral(Unit::Bytes, Exact), 1),
        (_, "totFdBk") => (Quantity::neutral(Unit::Count, Exact), 1),
        _ if SIMULATED.split(' ').any(|known| known == name) => plain(Unit::Count, Exact),
        ("xdebug", "Time") | ("yappi", "Ticks") => time(1000),
        // pprofile's lines are counted, or sampled if it has no times.
        ("pprofile", "hits") => samples(),
        // A ratio, whose sums mean nothing.
        ("pprofile", "usphit") => (Quantity { direction: Direction::Neutral, ..time(1000).0 }, 1000),
        // ruby-prof
        ("", "wall_time" | "process_time" | "gc_time") => time(1000),
        ("", "allocations") => plain(Unit::Count, Exact),
        ("xdebug", "Memory") | ("", "memory") => plain(Unit::Bytes, Exact),
        // gperftools
        (_, "Hits") => samples(),
        _ => {
            let by_name = stated_unit(name);
            let described = parser.event_descriptions.get(name).and_then(|text| stated_unit(text));
            // pprof names an event as in `cpu(ms)`, and what it converts are samples.
            let is_by_pprof = creator.is_empty() && name.ends_with(')') && !name.contains("_(");
            match by_name.or(described) {
                Some((unit, scale)) if is_by_pprof => (Quantity::cost(unit, EvidenceKind::SCALED), scale),
                Some((Unit::Bytes, scale)) => (Quantity::cost(Unit::Bytes, Exact), scale),
                Some((unit, scale)) => (Quantity::cost(unit, Measured), scale),
                None if is_by_pprof => plain(Unit::Count, EvidenceKind::SCALED),
                None => plain(Unit::Count, Measured),
            }
        }
    }
}

/// The unit in a text such as `Time_(10ns)`, `cpu(ms)`, `microseconds` or `sysTime (elapsed ms)`.
fn stated_unit(text: &str) -> Option<(Unit, u64)> {
    static LAST_WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[ (_])([0-9]*)([A-Za-zµ]+)\)?$").expect("the pattern is a constant"));
    let found = LAST_WORD.captures(text)?;
    let (unit, scale) = match (Unit::named(&found[2]), &found[2]) {
        (Unit::Bytes, _) => (Unit::Bytes, 1),
        (_, "kB") => (Unit::Bytes, 1 << 10),
        (_, "MB") => (Unit::Bytes, 1 << 20),
        (_, "GB") => (Unit::Bytes, 1 << 30),
        (unit, _) => (Unit::Nanoseconds, unit.nanoseconds()?.cast_unsigned()),
    };
    Some((unit, found[1].parse().unwrap_or(1_u64).checked_mul(scale)?))
}

/// Splits off the line that Python's profilers put into a function's name, where any edit above it would change the
/// name: `work:12`, or `work app.py:12`. pprof numbers the functions that share a name, as in `work [1/2]`.
pub fn split_line<'a>(name: &'a str, file: Option<&str>, parser: &Parser) -> (&'a str, Option<u32>) {
    static PLACED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?<name>.*[^:]):(?<line>[0-9]+)|(?<numbered>.+) \[[0-9]+/[0-9]+\])$")
            .expect("the pattern is a constant")
    });
    let Some(found) = PLACED.captures(name).filter(|_| !parser.is_by_valgrind()) else { return (name, None) };
    let Some(head) = found.name("name").map(|head| head.as_str()) else {
        return (found.name("numbered").map_or(name, |it| it.as_str()), None);
    };
    let without_file = file.and_then(|file| head.strip_suffix(file)?.strip_suffix(' '));
    // lsprofcalltree writes the module in place of the file.
    let without_module = || head.split_once(' ').filter(|_| file.is_some_and(|file| file.ends_with(".py")));
    let own = without_file
        .or_else(|| without_module().map(|(own, _)| own).filter(|own| !own.starts_with('<') || own.ends_with('>')));
    (own.unwrap_or(head), found["line"].parse().ok().filter(|&line| line > 0))
}
