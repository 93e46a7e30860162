use std::hint::black_box;

fn is_prime(number: u32) -> bool {
    (2..number).take_while(|divisor| divisor * divisor <= number).all(|divisor| number % divisor != 0)
}

#[inline(never)]
fn descend(depth: u32, limit: u32) -> usize {
    if depth > 0 {
        return black_box(descend(depth - 1, limit));
    }
    (2..limit).filter(|&number| is_prime(number)).count()
}

fn main() {
    black_box(descend(black_box(6), black_box(1_500_000)));
}
