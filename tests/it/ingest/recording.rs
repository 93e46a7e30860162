//! Constructs recordings of real binaries, mapped as a loader would map them.

use std::collections::HashMap;

use super::hex;
use crate::support::Sandbox;
use crate::support::perf_file::{CYCLES, Fields, PerfFile};

pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;
const PAGE: u64 = 4096;

pub struct Recording<'a> {
    sandbox: &'a Sandbox,
    pub file: PerfFile,
    pub machine: &'static str,
    pub ids: Vec<(u16, String, String)>,
    /// Where the next position-independent binary goes.
    pub base: u64,
}

pub struct Loaded {
    /// What run-time addresses exceed the file's by.
    pub bias: u64,
    symbols: HashMap<String, u64>,
    listing: Vec<Listed>,
}

/// An instruction as objdump prints it.
#[derive(Clone, Debug)]
pub struct Listed {
    pub address: u64,
    pub function: String,
    pub mnemonic: String,
    pub operands: String,
}

impl<'a> Recording<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, file: PerfFile::new(&[CYCLES]), machine: "x86_64", ids: Vec::new(), base: 0x5000_0000 }
    }

    /// Maps a binary's code, and lists its build-id in the header.
    pub fn load(&mut self, name: &str) -> Loaded {
        let path = self.sandbox.path(name).display().to_string();
        let headers = self.sandbox.sh(&format!("readelf -lW {name}"));
        let bias = if headers.contains("type is EXEC") { 0 } else { self.base };
        self.base += 0x100_0000;
        for line in headers.lines().filter(|line| line.contains(" LOAD ") && line.contains("E 0x")) {
            let numbers: Vec<u64> = line.split_whitespace().skip(1).take(4).map(hex).collect();
            let (offset, address, size) = (numbers[0], numbers[1], numbers[3]);
            let slack = address % PAGE;
            self.file.mmap(bias + address - slack, (size + slack).next_multiple_of(PAGE), offset - slack, &path);
        }
        self.ids.extend(build_id(self.sandbox, name).map(|id| (USER, id, path)));
        let objdump = match self.machine {
            "aarch64" => "aarch64-linux-gnu-objdump",
            "armv7l" => "arm-linux-gnueabihf-objdump",
            "riscv64" => "riscv64-linux-gnu-objdump -M no-aliases",
            _ => "objdump -M intel",
        };
        Loaded { bias, symbols: symbols(self.sandbox, name), listing: listing(self.sandbox, objdump, name) }
    }

    /// Maps the kernel or one of its modules.
    pub fn map_kernel(&mut self, start: u64, length: u64, offset: u64, path: &str) {
        let body = self.file.fields().u32(u32::MAX).u32(0).words(&[start, length, offset]).text(path);
        self.file.record(1, KERNEL, body);
    }

    pub fn sample_kernel(&mut self, address: u64) {
        self.file.sample_with(KERNEL, address, &[-128_i64 as u64, address], 1, &[]);
    }

    pub fn save(&mut self, name: &str) {
        let entry = |table: Fields, (mode, id, path): &(u16, String, String)| {
            let mut field = ::hex::decode(id).unwrap();
            field.resize(20, 0);
            field.resize(24, 0);
            let body = self.file.fields().u32(u32::MAX).raw(&field).text(path).bytes;
            table.u32(0).u16(*mode).u16(body.len() as u16 + 8).raw(&body)
        };
        let table = self.ids.iter().fold(self.file.fields(), entry);
        let sized = |text: &str| self.file.fields().u32(text.len() as u32 / 8 * 8 + 8).text(text).bytes;
        self.file.features = vec![(2, table.bytes), (3, sized("elsewhere")), (6, sized(self.machine))];
        self.sandbox.write(name, self.file.bytes());
    }
}

impl Loaded {
    /// The run-time address of a symbol.
    pub fn at(&self, symbol: &str) -> u64 {
        self.bias + self.symbols.get(symbol).unwrap_or_else(|| panic!("no symbol {symbol}"))
    }

    pub fn listing(&self) -> &[Listed] {
        &self.listing
    }

    /// The run-time address of a function's first instruction of some kind, and that of the next one.
    pub fn find(&self, function: &str, mnemonics: &[&str]) -> (u64, u64) {
        let is_it = |listed: &Listed| listed.function == function && mnemonics.contains(&listed.mnemonic.as_str());
        let index = self.listing.iter().position(is_it).unwrap_or_else(|| panic!("no {mnemonics:?} in {function}"));
        (self.bias + self.listing[index].address, self.bias + self.listing[index + 1].address)
    }

    /// Where a function's first call returns to.
    pub fn after_call(&self, function: &str) -> u64 {
        self.find(function, &["call", "bl", "blx", "jal"]).1
    }

    /// A stack of `chain.c`, in its inlined loop.
    pub fn chain_stack(&self) -> [u64; 2] {
        [self.find("work", &["nop"]).1, self.after_call("main")]
    }
}

pub fn build_id(sandbox: &Sandbox, name: &str) -> Option<String> {
    let notes = sandbox.sh(&format!("readelf -n {name}"));
    Some(notes.split_once("Build ID: ")?.1.lines().next()?.to_owned())
}

pub fn symbols(sandbox: &Sandbox, name: &str) -> HashMap<String, u64> {
    let table = sandbox.sh(&format!("llvm-nm --defined-only -P {name}"));
    let words = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    words.map(|words| (words[0].to_owned(), hex(words[2]))).collect()
}

pub fn listing(sandbox: &Sandbox, objdump: &str, name: &str) -> Vec<Listed> {
    let (mut listed, mut function) = (Vec::new(), "");
    let text = sandbox.sh(&format!("{objdump} -dz --no-show-raw-insn {name}"));
    for line in text.lines() {
        if let Some((_, label)) = line.strip_suffix(">:").and_then(|line| line.split_once(" <")) {
            function = label;
        } else if let Some((address, text)) = line.split_once(":\t") {
            let (mnemonic, operands) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
            let [function, mnemonic, operands] = [function, mnemonic, operands.trim()].map(str::to_owned);
            listed.push(Listed { address: hex(address.trim()), function, mnemonic, operands });
        }
    }
    listed
}
