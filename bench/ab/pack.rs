//! Compresses a file in blocks on two threads, with miniz_oxide.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

const THREADS: usize = 2;
const BLOCK: usize = 128 << 10;

struct Options {
    level: u8,
    verify: bool,
}

fn options() -> Options {
    Options {
        level: 6,
        verify: false,
    }
}

fn histogram(block: &[u8]) -> [u32; 256] {
    let mut counts = [0; 256];
    for part in block.chunks(64) {
        for &byte in part {
            counts[usize::from(byte)] += 1;
        }
    }
    counts
}

fn distinct_words(block: &[u8]) -> usize {
    let mut seen = std::collections::HashSet::new();
    for word in block.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| word.len() > 2) {
        seen.insert(word);
    }
    seen.len()
}

fn pack(block: &[u8], options: &Options) -> Vec<u8> {
    std::hint::black_box((histogram(block), distinct_words(block)));
    let packed = miniz_oxide::deflate::compress_to_vec(block, options.level);
    if options.verify {
        assert!(miniz_oxide::inflate::decompress_to_vec(&packed).is_ok_and(|unpacked| unpacked == block));
    }
    packed
}

fn work(blocks: &[&[u8]], next: &AtomicUsize, done: &Mutex<Vec<Vec<u8>>>) {
    let options = std::hint::black_box(options());
    while let Some(block) = blocks.get(next.fetch_add(1, Ordering::Relaxed)) {
        let packed = pack(block, &options);
        done.lock().unwrap().push(packed);
    }
}

fn main() {
    let input = std::fs::read(std::env::args().last().expect("a file")).expect("a readable file");
    let blocks: Vec<&[u8]> = input.chunks(BLOCK).collect();
    let mut size = 0;
    for _pass in 0..4 {
        let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        std::thread::scope(|threads| {
            for _ in 0..THREADS {
                threads.spawn(|| work(&blocks, &next, &done));
            }
        });
        size += done.into_inner().unwrap().iter().map(Vec::len).sum::<usize>();
    }
    println!("{size}");
}
