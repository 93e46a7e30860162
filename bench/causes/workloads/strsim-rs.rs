//! Compares two texts again and again.

use std::hint::black_box;

fn main() {
    let (left, right) = ("the quick brown fox ".repeat(3), "the quack brawn fix ".repeat(3));
    match std::env::args().nth(1).as_deref() {
        Some("hamming") => (0..1_000_000).for_each(|_| drop(black_box(strsim::hamming(black_box(&left), &right)))),
        _ => (0..12_000).for_each(|_| drop(black_box(strsim::levenshtein(black_box(&left), &right)))),
    }
}
