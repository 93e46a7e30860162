//! Compresses made-up text, and unpacks it again.

// more code

fn main() {
    // more work
    let words = (1_u64..200_000).map(|at| format!("{:x} ", at * at * 48271 % 9973));
    let text: String = words.collect();
    let packed = miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 6);
    assert_eq!(miniz_oxide::inflate::decompress_to_vec(&packed).unwrap(), text.as_bytes());
}
