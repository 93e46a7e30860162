//! Formats integers of 128 bits.

use std::hint::black_box;

fn main() {
    let mut buffer = itoa::Buffer::new();
    for step in 0..1_500_000_u128 {
        black_box(buffer.format(black_box(u128::MAX - step * step * step * step)));
    }
}
