//! A real binary with a constructed recording, so that every figure is known.
//!
//! Each sample weighs 1,000 cycles. Of 100: 60 on the inlined line MIX and 20 on ADD, both through
//! `middle`; 10 on ADD straight from `main`; 10 in `middle` itself, on a second thread.

use crate::support::Sandbox;
use crate::support::perf_file::{CYCLES, INSTRUCTIONS, PerfFile};

pub const SOURCE: &str = r#"static inline __attribute__((always_inline)) long mix(long x) {
  return x * 31 + 7; /* MIX */
}

long leaf(long n) {
  long sum = 0; /* </script><b id="injected">bold</b> */
  for (long i = 0; i < n; i++)
    sum += mix(i); /* ADD */
  return sum;
}

long middle(long n) {
  return leaf(n) + 1; /* INNER */
}

int main(int count, char **words) {
  long first = middle(count); /* OUTER */
  return first + leaf(2); /* DIRECT */
}
"#;

/// The same program after an edit: lines inserted on top, `middle` renamed, and MIX rewritten.
pub fn edited() -> String {
    format!("/* Two */\n/* more */\n{SOURCE}").replace("middle", "centre").replace("x * 31 + 7", "x * 31 % 1009 + 7")
}

pub struct Build {
    /// Address, line and mnemonic, as objdump has them.
    pub instructions: Vec<(u64, usize, String)>,
    source: String,
    path: String,
}

impl Build {
    pub fn new(sandbox: &Sandbox, folder: &str, source: &str, afterwards: &str) -> Self {
        sandbox.write(&format!("{folder}/demo.c"), source);
        let script = format!(
            "cd {folder}; gcc -O0 -g -no-pie demo.c -o demo; objdump -dl -Mintel --no-show-raw-insn demo; {afterwards}"
        );
        let (mut line, mut instructions) = (0, Vec::new());
        for text in sandbox.sh(&script).lines() {
            if let Some((_, number)) = text.split_once("demo.c:") {
                line = number.split(' ').next().unwrap().parse().unwrap();
            } else if let Some((address, code)) = text.split_once(":\t") {
                let mnemonic = code.split(' ').next().unwrap().to_owned();
                instructions.push((u64::from_str_radix(address.trim(), 16).unwrap(), line, mnemonic));
            }
        }
        let path = sandbox.path(&format!("{folder}/demo")).to_str().unwrap().to_owned();
        Self { instructions, source: source.to_owned(), path }
    }

    pub fn line(&self, mark: &str) -> usize {
        self.source.lines().position(|line| line.contains(&format!("/* {mark} */"))).unwrap() + 1
    }

    pub fn first_address(&self, mark: &str) -> u64 {
        self.instructions.iter().find(|(_, line, _)| *line == self.line(mark)).unwrap().0
    }

    fn return_address(&self, mark: &str) -> u64 {
        let call =
            self.instructions.iter().position(|(_, line, mnemonic)| *line == self.line(mark) && mnemonic == "call");
        self.instructions[call.unwrap() + 1].0
    }

    /// For a build in which `middle` is inlined: 80,000 cycles in the `leaf` that it calls, and 10,000 in itself.
    pub fn ingest_inlined_middle(&self, sandbox: &Sandbox) {
        let mut file = PerfFile::new(&[CYCLES]);
        file.comm("demo").mmap(0x40_0000, 0x4000, 0, &self.path);
        file.sample(&[self.first_address("ADD"), self.return_address("INNER")], 80_000);
        file.sample(&[self.first_address("INNER")], 10_000);
        sandbox.write("demo.data", file.bytes());
        sandbox.pipa("ingest demo.data");
    }

    /// The run `varied`: a sample each millisecond for a second, on two threads, with uneven weights and some recursion.
    pub fn ingest_varied(&self, sandbox: &Sandbox) {
        let [inner, outer, direct] = ["INNER", "OUTER", "DIRECT"].map(|mark| self.return_address(mark));
        let [mix, add, own] = ["MIX", "ADD", "INNER"].map(|mark| self.first_address(mark));
        let stacks: [&[u64]; 5] =
            [&[mix, inner, outer], &[add, direct], &[own, outer], &[add, inner, inner, outer], &[mix, direct]];
        let mut file = PerfFile::new(&[CYCLES]);
        file.comm("demo").mmap(0x40_0000, 0x4000, 0, &self.path).task(100, 101).comm("worker");
        for index in 0..1000_u64 {
            file.time = 1_000_000_000 + index * 1_000_000;
            file.task(100, if index % 3 == 0 { 101 } else { 100 });
            file.sample(stacks[(index * index / 700 + index % 4) as usize % 5], 1000 + index * 37 % 900);
        }
        sandbox.write("varied.data", file.bytes());
        sandbox.pipa("ingest varied.data --run varied");
    }

    /// `on_mix` replaces the 60 samples on MIX. The second event has 2,000 instructions on MIX for
    /// each 4,000 cycles there, and nothing else.
    pub fn ingest(&self, sandbox: &Sandbox, on_mix: usize, arguments: &str) {
        let [inner, outer, direct] = ["INNER", "OUTER", "DIRECT"].map(|mark| self.return_address(mark));
        let [mix, add, own] = ["MIX", "ADD", "INNER"].map(|mark| self.first_address(mark));
        let mut file = PerfFile::new(&[CYCLES, INSTRUCTIONS]);
        file.comm("demo").mmap(0x40_0000, 0x4000, 0, &self.path);
        for (stack, count) in [(&[mix, inner, outer][..], on_mix), (&[add, inner, outer], 20), (&[add, direct], 10)] {
            (0..count).for_each(|_| _ = file.sample(stack, 1000));
        }
        file.task(100, 101).comm("worker");
        (0..10).for_each(|_| _ = file.sample(&[own, outer], 1000));
        file.task(100, 100).event = 1;
        (0..on_mix / 4).for_each(|_| _ = file.sample(&[mix, inner, outer], 2000));
        sandbox.write("demo.data", file.bytes());
        sandbox.pipa(&format!("ingest demo.data {arguments}"));
    }
}

/// The run `before`.
pub fn recorded() -> (Sandbox, Build) {
    let sandbox = Sandbox::new();
    let build = Build::new(&sandbox, "old", SOURCE, "");
    build.ingest(&sandbox, 60, "--run before --commit aaaa1111");
    (sandbox, build)
}

/// `before`, and the edited program's run `after`, which has 260 samples on MIX.
pub fn recorded_twice() -> Sandbox {
    let (sandbox, _) = recorded();
    Build::new(&sandbox, "new", &edited(), "").ingest(&sandbox, 260, "--run after --commit bbbb2222");
    sandbox
}
