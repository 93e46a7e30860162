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

/// A function's name as people type it: with no file, return type, generic arguments or parameters.
pub fn bare(name: &str) -> String {
    crate::binary::names::base_name(crate::model::FunctionLabel::parse(name).name)
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
