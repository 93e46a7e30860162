//! Parts of names.

use std::borrow::Cow;

/// Cuts the end off text that is too wide.
pub fn clip(text: &str, width: usize) -> Cow<'_, str> {
    if text.len() <= width || console::measure_text_width(text) <= width {
        text.into()
    } else {
        console::truncate_str(text, width.max(1), "…")
    }
}

/// A function's name without the file that tells it from a namesake.
pub fn without_file(name: &str) -> &str {
    name.strip_suffix(']').and_then(|rest| rest.rsplit_once(" [")).map_or(name, |(name, _)| name)
}

/// A function's name as people type it: with no file, return type, generic arguments or parameters.
pub fn bare(name: &str) -> String {
    let name = without_file(name);
    if let Some(at) = name.find("operator").filter(|&at| at == 0 || name[..at].ends_with("::")) {
        let end = name[at..].replacen("operator()", "operator__", 1).find('(').map_or(name.len(), |end| at + end);
        return bare(&name[..at]) + &name[at..end];
    }
    let mut depth = 0_usize;
    let outside = name
        .replace("->", "")
        .replace("::<", "<")
        .chars()
        .filter_map(|c| {
            let was_outside = depth == 0;
            depth = (depth + usize::from(matches!(c, '<' | '('))).saturating_sub(matches!(c, '>' | ')').into());
            (was_outside && depth == 0).then_some(c)
        })
        .collect::<String>();
    let mut words = outside.split(' ').filter(|word| !["const", "volatile", "&", "&&", ""].contains(word));
    words.next_back().unwrap_or_default().to_owned()
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_names_are_what_people_type() {
        assert_eq!(bare("geo::Grid<int>::at(int, int) const"), "geo::Grid::at");
        assert_eq!(bare("unsigned long sum<long>(long*)"), "sum");
        assert_eq!(bare("helper [left.c]"), "helper");
        assert_eq!(bare("Log<char>::operator<<(int)"), "Log::operator<<");
        assert_eq!(bare("Hash::operator()(Key const&) const"), "Hash::operator()");
        assert_eq!(bare("core::ptr::drop_in_place::<fn(u8) -> u8>"), "core::ptr::drop_in_place");
    }
}
