//! Content-defined chunking: where a list is cut depends on its items, and not on their positions.

/// Cuts after an item that `is_end`, so that an insertion changes only the piece that it falls in.
pub fn cut<T>(mut items: &[T], [least, most]: [usize; 2], is_end: impl Fn(&T) -> bool) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let reach = items.len().min(most);
        let length = (least..reach).find(|&length| is_end(&items[length - 1])).unwrap_or(reach);
        items.split_off(..length).filter(|piece| !piece.is_empty())
    })
}
