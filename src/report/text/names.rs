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

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
