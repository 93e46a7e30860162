//! Folded stacks: on each line the frames from the root down, joined by `;`, then a count.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::HEAD;

/// A count as it is written. Tools that fold times write fractions, and Perl and awk write exponents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count<'a> {
    text: &'a str,
    whole: &'a str,
    fraction: &'a str,
    exponent: i8,
}

impl<'a> Count<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (number, exponent) =
            text.split_once(['e', 'E']).map_or(Some((text, 0)), |(text, power)| Some((text, power.parse().ok()?)))?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = whole.strip_prefix('-').unwrap_or(whole);
        let is_number = !digits.is_empty() && digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        is_number.then(|| Self { text, whole, fraction: fraction.trim_end_matches('0'), exponent })
    }

    pub fn approximately(self) -> f64 {
        self.text.parse().unwrap_or_default()
    }

    /// What [`Self::scaled`] drops when it keeps no decimals.
    pub fn fraction(self) -> f64 {
        if self.fraction.is_empty() && self.exponent >= 0 { 0.0 } else { self.approximately().fract() }
    }

    /// The sign and digits of the count times ten to the power of `decimals`.
    fn digits(self, decimals: usize) -> String {
        let shift = decimals as isize + isize::from(self.exponent);
        let (sign, whole) = self.whole.split_at(usize::from(self.whole.starts_with('-')));
        let (whole, kept) = (&whole[..whole.len().saturating_add_signed(shift.min(0))], shift.max(0).cast_unsigned());
        format!("{sign}0{whole}{:0<kept$.kept$}", self.fraction)
    }

    /// The count times ten to the power of `decimals`.
    pub fn scaled(self, decimals: usize) -> Result<i64> {
        self.digits(decimals).parse().ok().context("the count overflows a 64-bit integer")
    }
}

/// Splits off the count that ends `text`. What is left is a stack, and may be empty.
pub fn split_count(text: &str) -> Option<(&str, Count<'_>)> {
    let (stack, count) = text.rsplit_once([' ', '\t'])?;
    Some((stack.trim(), Count::parse(count)?))
}

/// Whether a line is blank or a comment. A thread's name may start with `#` too, but frames and a count follow it.
pub fn is_filler(line: &str) -> bool {
    let line = line.trim_start();
    line.is_empty() || (line.starts_with('#') && !split_count(line).is_some_and(|(stack, _)| has_callers(stack)))
}

/// Splits off the process and thread that Austin starts a stack with, as in `P12;T34;` or `P12;T0:34;`.
pub fn split_task(stack: &str) -> (Option<i32>, Option<i32>, &str) {
    let split = || {
        let (process, rest) = stack.strip_prefix('P')?.split_once(";T")?;
        let (thread, frames) = rest.split_once(';').unwrap_or((rest, ""));
        let is_id = !thread.is_empty() && thread.chars().all(|c| c.is_ascii_hexdigit() || c == ':');
        is_id.then_some((Some(process.parse().ok()?), thread.rsplit(':').next()?.parse().ok(), frames))
    };
    split().unwrap_or((None, None, stack))
}

/// A stack's frames, outermost first. The `; ` of a Rust array type separates nothing.
pub fn frames(stack: &str) -> impl Iterator<Item = &str> {
    let (mut start, mut open_brackets) = (0, 0_usize);
    let marks = memchr::memchr3_iter(b';', b'[', b']', stack.as_bytes()).chain([stack.len()]);
    marks.filter_map(move |at| {
        match stack.as_bytes()[at..] {
            [b'[', ..] => open_brackets += 1,
            [b']', ..] => open_brackets = open_brackets.saturating_sub(1),
            [b';', b' ', ..] if open_brackets > 0 => {}
            _ => {
                let frame = stack[start..at].trim();
                (start, open_brackets) = (at + 1, 0);
                return Some(frame).filter(|frame| !frame.is_empty());
            }
        }
        None
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Annotation<'a> {
    Unsaid,
    Kernel,
    Jit,
    /// The function was inlined into the frame before it.
    Inlined,
    Module(&'a str),
}

/// A frame's function, and what FlameGraph's suffixes or DTrace's ``module`function`` say about it.
pub fn annotated(frame: &str) -> (&str, Annotation<'_>) {
    let suffixed = match frame.strip_suffix(']').and_then(|rest| rest.rsplit_once("_[")) {
        Some((name, "k")) => Some((name, Annotation::Kernel)),
        // The suffix stays, as it names the tier.
        Some((_, "j" | "0" | "1")) => Some((frame, Annotation::Jit)),
        Some((_, "i")) => Some((frame, Annotation::Inlined)),
        _ => None,
    };
    let prefixed = || {
        let (module, function) = frame.split_once('`')?;
        // A backtick also occurs in .NET's generics, such as List`1, and in MSVC's `anonymous namespace'.
        let is_name = function.starts_with(|c: char| c.is_alphabetic() || c == '_') || function.starts_with("0x");
        let is_module = !module.is_empty() && !module.contains([' ', ':']);
        (is_name && is_module && !function.contains('\'')).then_some((function, Annotation::Module(module)))
    };
    suffixed.or_else(prefixed).filter(|(name, _)| !name.is_empty()).unwrap_or((frame, Annotation::Unsaid))
}

/// Whether a stack has several frames. A `;` before a space does not count, as that is how prose and logs use it.
fn has_callers(stack: &str) -> bool {
    stack.split(';').skip(1).any(|callee| !callee.is_empty() && !callee.starts_with(' '))
}

fn is_lone_function(stack: &str) -> bool {
    let word = stack.split(' ').next().unwrap_or_default();
    let is_signature = stack.ends_with(')') && stack.contains(".py")
        || word.contains("::")
        || word.contains('<')
        || (word.contains('(') && stack.contains(')'));
    let is_plain = word == stack && !word.contains([',', '\t', '=', '"', ';']) && !word.ends_with(':');
    (is_signature || is_plain) && !word.starts_with(|c: char| c.is_ascii_digit()) && !word.is_empty()
}

/// Whether the first lines of a text are folded stacks, and no table or log whose lines end in numbers.
pub fn recognises(lines: &[String]) -> bool {
    let lines = lines.iter().map(String::as_str).filter(|line| !is_filler(line)).collect_vec();
    if let [only] = lines[..]
        && only.len() as u64 > HEAD / 2
    {
        return has_callers(only) && !only.contains("\":");
    }
    let stacks = lines.iter().filter_map(|line| Some(split_count(line)?.0)).collect_vec();
    let has_heading = lines.first().is_some_and(|line| line.contains(';') && split_count(line).is_none());
    if stacks.is_empty() || (has_heading && lines.iter().map(|line| line.matches(';').count()).all_equal()) {
        return false;
    }
    let deep = stacks.iter().filter(|stack| has_callers(stack)).count();
    let convincing = deep + stacks.iter().filter(|stack| !has_callers(stack) && is_lone_function(stack)).count();
    let is_flat_profile = stacks.len() == lines.len() && !lines.iter().any(|line| line.contains('\t'));
    let enough_lines = if deep > 0 { stacks.len() * 2 >= lines.len() } else { is_flat_profile };
    enough_lines && convincing * 2 >= stacks.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_keep_array_types_whole() {
        let found = frames("main;<[u8; 4] as Hash>::hash;;[unknown]; leaf").collect_vec();
        assert_eq!(found, ["main", "<[u8; 4] as Hash>::hash", "[unknown]", "leaf"]);
    }

    #[test]
    fn counts_scale_exactly() {
        let scaled = |text, decimals| Count::parse(text).unwrap().scaled(decimals).ok();
        assert_eq!([scaled("12", 0), scaled("12.0", 0), scaled("-0.25", 3)], [Some(12), Some(12), Some(-250)]);
        assert_eq!(scaled("9223372036854775808", 0), None);
    }

    #[test]
    fn only_a_module_comes_before_a_backtick() {
        assert_eq!(annotated("libc.so.1`malloc"), ("malloc", Annotation::Module("libc.so.1")));
        for frame in ["List`1.Add", "ns::`anonymous namespace'::f", "_[k]"] {
            assert_eq!(annotated(frame), (frame, Annotation::Unsaid));
        }
    }
}
