//! Counts the graphemes of Cyrillic and Japanese text.

use std::hint::black_box;

use unicode_segmentation::UnicodeSegmentation;

fn main() {
    let text = "длинное предложение без знаков 長い文章を読む練習".repeat(100);
    for _ in 0..700 {
        black_box(black_box(&text).graphemes(true).count());
    }
}
