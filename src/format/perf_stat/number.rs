//! Numbers as any locale writes them.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark in a figure of this line that always has decimals: a time, a metric or a share.
    pub fn shown_in(line: &str) -> Option<Self> {
        static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
            super::pattern(
                r"[0-9]([.,])[0-9]+(?: seconds | msec | +\S+ \(msec\)|%\))|^ *[0-9<].* # +[0-9]+([.,])[0-9]+[ %]",
            )
        });
        // A report of intervals has no such figure below it, but no count in it has three decimals.
        static GROUPED: LazyLock<Regex> =
            LazyLock::new(|| super::pattern(r"^ *[0-9]+\.[0-9]{9} [^#]* [1-9][0-9]{0,2}([.,])[0-9]{3} {2,}[A-Za-z]"));
        if let Some(found) = GROUPED.captures(line) {
            return Some(if &found[1] == "." { Self::Comma } else { Self::Point });
        }
        let found = FIGURE.captures(line)?;
        Some(if found.iter().skip(1).flatten().any(|mark| mark.as_str() == ",") { Self::Comma } else { Self::Point })
    }
}

/// A number without grouped digits, with either mark.
pub fn plain(word: &str) -> Option<f64> {
    let word = word.trim();
    let is_number = word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
    is_number
        .then(|| word.parse().or_else(|_| word.replace(',', ".").parse()).ok())?
        .filter(|number: &f64| number.is_finite())
}

/// A number whose digits may be grouped. It fails where only the locale can tell what is meant.
pub fn grouped(word: &str, mark: Option<DecimalMark>) -> Result<Option<f64>> {
    let mark = match (mark, word.rfind(['.', ','])) {
        (Some(DecimalMark::Point), _) | (None, None) => '.',
        (Some(DecimalMark::Comma), _) => ',',
        (None, Some(at)) => {
            let (last, other) = if word[at..].starts_with('.') { ('.', ',') } else { (',', '.') };
            match (word.matches(last).count(), word.len() - at - 1) {
                (2.., _) => other,
                (_, 3) if !word.contains(other) && (1..=3).contains(&at) && !word.starts_with('0') => {
                    bail!("{word} may have decimals or thousands; say which with --decimal-mark point or comma")
                }
                _ => last,
            }
        }
    };
    Ok(plain(&word.chars().filter(|c| c.is_ascii_digit() || *c == mark || *c == '-').collect::<String>()))
}
