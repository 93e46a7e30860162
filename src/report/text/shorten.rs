//! Shortens C++ and Rust names, giving up first what says least.

use std::sync::LazyLock;

use console::measure_text_width;
use regex::Regex;

/// The columns that a function's name may take in a finding or a heading.
pub const NAME_IN_SENTENCE: usize = 60;
/// Templates nested deeper than this are never worth their room.
const DEEPEST_KEPT: usize = 4;

/// What holds a bracket without being one, an ABI tag, a qualifier, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let operator = r"operator ?(?:\(\)|<=>|<<=?|>>=?|<=?|>=?|->\*?)";
    Regex::new(&format!(r"(?s){operator}|\[abi:\w+\]|->|\(anonymous namespace\)::|[0-9A-Za-z_]+::|."))
        .expect("a valid pattern")
});

/// `name` in at most `width` columns. ABI tags and qualifiers inside brackets go first, then the
/// innermost brackets' content, then the front.
pub fn shorten(name: &str, width: usize) -> String {
    let mut short = name.to_owned();
    for depth in [usize::MAX].into_iter().chain((0..=DEEPEST_KEPT).rev()) {
        if measure_text_width(&short) <= width {
            break;
        }
        short = abridge(name, depth);
    }
    keep_end(&short, width)
}

/// Empties brackets that lie inside `kept` others.
fn abridge(name: &str, kept: usize) -> String {
    let mut short = String::new();
    let mut depth = 0_usize;
    // The brackets of Rust's `<Type as Trait>::method` hold the subject, not arguments.
    let mut limit = kept.saturating_add(name.starts_with('<').into());
    for token in TOKEN.find_iter(name).map(|token| token.as_str()).filter(|token| !token.starts_with("[abi:")) {
        let closes = matches!(token, ">" | ")");
        depth = depth.saturating_sub(closes.into());
        if depth > limit {
            if !short.ends_with('…') {
                short.push('…');
            }
        } else if depth == 0 || !token.ends_with("::") {
            short.push_str(token);
        }
        if closes && depth == 0 {
            limit = kept;
        }
        depth += usize::from(matches!(token, "<" | "("));
    }
    short
}

/// The last `width` columns of `text`, marked if that is not all.
pub fn keep_end(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fitting = text.char_indices().rev().take_while(|(_, c)| {
        used += measure_text_width(c.encode_utf8(&mut [0; 4]));
        used <= width
    });
    format!("…{}", text[fitting.last().map_or(text.len(), |(start, _)| start)..].trim_start_matches('…'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detail_goes_before_the_name() {
        let cpp = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::push_back(int const&)";
        assert_eq!(shorten(cpp, 200), cpp);
        assert_eq!(shorten(cpp, 60), "std::vector<pair<…>, allocator<…> >::push_back(int const&)");
        assert_eq!(shorten(cpp, 30), "std::vector<…>::push_back(…)");
        assert_eq!(shorten(cpp, 13), "…push_back(…)");
        let rust = "<alloc::vec::Vec<T, A> as core::ops::drop::Drop>::drop";
        assert_eq!(shorten(rust, 30), "<Vec<T, A> as Drop>::drop");
        assert_eq!(shorten(rust, 22), "<Vec<…> as Drop>::drop");
        assert_eq!(shorten("io::operator<<(std::ostream&, geometry::Point const&)", 20), "io::operator<<(…)");
        assert_eq!(shorten("text::title[abi:cxx11](int)", 20), "text::title(int)");
    }

    #[test]
    fn any_text_fits() {
        for name in [">>)a<<((", "漢字漢字漢字<漢字>", "<", "a::b::c::d::e::f"] {
            for width in 1..20 {
                assert!(measure_text_width(&shorten(name, width)) <= width, "{name} in {width}");
            }
        }
    }
}
