//! What is known about one binary: the part of the store that runs share.

use std::fmt;
use std::sync::Arc;

use super::instruction::Decoded;
use super::runtime::Tier;
use super::{Address, DescribedFrame, Description, FileOffset, FunctionLabel, IdSource, Position, UNKNOWN, index_type};

index_type!(SymbolIndex, FunctionIndex, FileIndex, PlaceIndex, InlineChainIndex);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub i64);

/// The best kind of symbol or debug information found for a binary, worst first. The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    #[default]
    None = 0,
    Exports = 1,
    MiniDebugInfo = 2,
    SymbolTable = 3,
    Lines = 4,
}

impl Evidence {
    pub const ALL: [Self; 5] = [Self::None, Self::Exports, Self::MiniDebugInfo, Self::SymbolTable, Self::Lines];
}

/// A digest of the function names in a symbol table. It tells apart binaries with equal code but different names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamesHash {
    /// How many functions the table defines.
    pub count: u64,
    /// The wrapping sum of the names' hashes, so that their order does not matter.
    pub hash: u64,
}

impl NamesHash {
    /// Reads the stored form, `COUNT:HASH`.
    pub fn parse(text: &str) -> Option<Self> {
        let (count, hash) = text.split_once(':')?;
        Some(Self { count: count.parse().ok()?, hash: u64::from_str_radix(hash, 16).ok()? })
    }
}

/// The stored form. It is also hashed into some `code:` keys, so it must not change.
impl fmt::Display for NamesHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.count, self.hash)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub id: ModuleId,
    /// `modules.build_id`.
    pub key: String,
    pub short_id: Option<String>,
    pub name: String,
    pub path: Option<String>,
    pub arch: Option<String>,
    pub id_source: IdSource,
    pub code_hash: Option<String>,
    pub names_hash: Option<NamesHash>,
    pub evidence: Evidence,
    /// Whether every place was resolved with `evidence`. If not, all are resolved again when such files are next found.
    pub settled: bool,
    pub has_symbols: bool,
    pub has_lines: bool,
    pub has_inlines: bool,
    pub has_code: bool,
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub module: Module,
    pub segments: Segments,
    /// A whole symbol table comes first, in order of address. Symbols that were added one by one follow.
    pub symbols: Vec<Symbol>,
    pub aliases: Vec<Alias>,
    /// The whole symbol table of a large binary. `symbols` and `aliases` then have only the entries that a run met.
    pub blocks: Vec<SymbolBlock>,
    pub functions: Vec<Function>,
    pub files: Vec<SourceFile>,
    pub inline_chains: Vec<InlineChain>,
    /// In order of address.
    pub instructions: Vec<Instruction>,
    /// Stored instructions that were not loaded into `instructions`, in order of address.
    pub outlines: Vec<CodeOutline>,
    pub places: Vec<Place>,
}

impl Facts {
    pub fn new(module: Module) -> Self {
        Self {
            module,
            segments: Segments::default(),
            symbols: Vec::new(),
            aliases: Vec::new(),
            blocks: Vec::new(),
            outlines: Vec::new(),
            functions: Vec::new(),
            files: Vec::new(),
            inline_chains: Vec::new(),
            instructions: Vec::new(),
            places: Vec::new(),
        }
    }

    /// Leaves only the outlines of the instructions.
    pub fn take_instructions(&mut self) -> Vec<Instruction> {
        let instructions = std::mem::take(&mut self.instructions);
        self.outlines.extend(CodeOutline::of(&instructions));
        self.outlines.sort_by_key(|outline| outline.addresses[0]);
        instructions
    }

    /// Whether an instruction of the `outlines` starts at an address.
    pub fn is_outlined(&self, address: Address) -> bool {
        let after = self.outlines.partition_point(|outline| outline.addresses[0] <= address);
        self.outlines[..after].last().is_some_and(|outline| outline.addresses.binary_search(&address).is_ok())
    }

    pub fn is_named(&self, place: &Place) -> bool {
        self.functions[place.function().index()].name != UNKNOWN
    }

    /// Turns a place back into a description, so that its names survive being resolved again without the binary.
    pub fn describe(&self, place: &Place) -> Description {
        let describe = |frame: &Frame| {
            let function = &self.functions[frame.function.index()];
            DescribedFrame {
                name: function.name.clone(),
                file: frame.line.map(|line| self.files[line.file.index()].path.clone()),
                line: frame.line.map(|line| line.number),
                column: frame.line.and_then(|line| line.column),
                decl_file: function.decl_file.clone(),
                decl_line: function.decl_line,
                decl_column: None,
            }
        };
        Description { frames: place.frames.iter().map(describe).collect(), address: place.address, symbol: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub offset: FileOffset,
    pub address: Address,
    pub size: u64,
}

/// The executable segments of a file. All conversion between file offsets and addresses goes through them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segments(pub Vec<Segment>);

impl Segments {
    pub fn address(&self, offset: FileOffset) -> Option<Address> {
        self.0.iter().find_map(|segment| {
            let inside = offset.0.checked_sub(segment.offset.0).filter(|&inside| inside < segment.size)?;
            Some(segment.address.plus(inside))
        })
    }

    pub fn offset(&self, address: Address) -> Option<FileOffset> {
        self.0.iter().find_map(|segment| {
            let inside = address.0.checked_sub(segment.address.0).filter(|&inside| inside < segment.size)?;
            Some(FileOffset(segment.offset.0.checked_add(inside)?))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    /// Start and size. A profile may give a name alone.
    pub extent: Option<(Address, u64)>,
    pub raw: Box<str>,
    /// The name that holds across builds.
    pub name: Box<str>,
    /// The source file that the symbol table gives, if needed to tell this symbol from another of the same name.
    pub origin: Option<Box<str>>,
    pub code_hash: Option<i64>,
    pub function: Option<FunctionIndex>,
    /// Whether the symbol was stored on its own and not with a whole table: a profile named it, or a run met it in
    /// the kernel or in a large binary.
    pub is_loose: bool,
    /// All its instructions are stored.
    pub is_decoded: bool,
    /// All its source lines are stored.
    pub is_listed: bool,
}

impl Symbol {
    pub fn covers(&self, address: Address) -> bool {
        self.extent.is_some_and(|(start, size)| start <= address && address < start.plus(size))
    }

    /// What `functions` calls it while no run has met it, given its demangled name.
    pub fn label(&self, name: &str) -> String {
        FunctionLabel { name, file: self.origin.as_deref() }.to_string()
    }

    pub fn start(&self) -> Option<Address> {
        self.extent.map(|(start, _)| start)
    }
}

/// Some consecutive symbols of a table, compressed.
#[derive(Clone, Debug)]
pub struct SymbolBlock {
    /// That of its first symbol.
    pub address: Address,
    pub content: Vec<u8>,
}

/// One of several symbol names at the same address.
#[derive(Clone, Debug)]
pub struct Alias {
    pub address: Address,
    pub raw: Box<str>,
    pub name: Box<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// `name`, with a file appended if it has a namesake.
    pub label: String,
    pub name: String,
    pub base_name: String,
    /// The source file that tells this function from others of the same name.
    pub origin: Option<String>,
    pub decl_file: Option<String>,
    pub decl_line: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: String,
    pub has_text: bool,
    /// Whether the source file was modified after the binary, so that its lines may not match.
    pub is_doubtful: bool,
    pub in_repository: Option<RepoFile>,
}

/// A file as the repository knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RepoFile {
    /// From the repository's root.
    pub path: std::sync::Arc<str>,
    /// With a space between them. `None` if the repository has no `CODEOWNERS`.
    pub owners: Option<std::sync::Arc<str>>,
}

impl SourceFile {
    /// Takes in what a checkout says about the file, and returns whether that was news. Its owners may change, but a
    /// file that has a path keeps it.
    pub fn place(&mut self, found: Option<RepoFile>) -> bool {
        let is_news = |found: &RepoFile| {
            let has_new_owners = |known: &RepoFile| found.owners.is_some() && found.owners != known.owners;
            self.in_repository.as_ref().is_none_or(|known| known.path == found.path && has_new_owners(known))
        };
        found.filter(is_news).map(|found| self.in_repository = Some(found)).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub file: FileIndex,
    pub number: u32,
    pub column: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: FunctionIndex,
    pub line: Option<Line>,
}

/// A position in a binary, resolved to its address, functions and lines.
#[derive(Clone, Debug)]
pub struct Place {
    pub position: Position,
    pub address: Option<Address>,
    pub offset: Option<FileOffset>,
    /// Innermost first, and never empty. The last is the symbol that ran, and the others were inlined into it.
    pub frames: Vec<Frame>,
    /// The frames are those of the nearest address that has a line.
    pub is_approximate: bool,
    pub tier: Option<Tier>,
}

impl Place {
    pub fn function(&self) -> FunctionIndex {
        self.frames[self.frames.len() - 1].function
    }

    pub fn line(&self) -> Option<Line> {
        self.frames[0].line
    }
}

/// The names of the functions inlined at an instruction, innermost first, one per line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineChain(pub String);

#[derive(Clone, Debug)]
pub struct Instruction {
    pub decoded: Decoded,
    pub function: FunctionIndex,
    pub target_name: Option<Arc<str>>,
    pub line: Option<Line>,
    pub inlined: Option<InlineChainIndex>,
    pub is_stored: bool,
}

/// Where some consecutive instructions of one function lie, without their text.
#[derive(Clone, Debug)]
pub struct CodeOutline {
    pub function: FunctionIndex,
    /// Where each instruction starts. Never empty.
    pub addresses: Vec<Address>,
    /// Where the last one ends.
    pub end: Address,
    /// That of the first.
    pub line: Option<Line>,
}

impl CodeOutline {
    /// The outlines of instructions that are in order of address.
    pub fn of(instructions: &[Instruction]) -> impl Iterator<Item = Self> {
        let stretches = instructions.chunk_by(|a, b| a.function == b.function && a.decoded.end() == b.decoded.address);
        stretches.map(|stretch| Self {
            function: stretch[0].function,
            addresses: stretch.iter().map(|instruction| instruction.decoded.address).collect(),
            end: stretch[stretch.len() - 1].decoded.end(),
            line: stretch[0].line,
        })
    }
}

/// What in a module's facts is not stored yet.
#[derive(Debug, Default)]
pub struct Changes {
    /// Whether the binary's stored rows, except its source files, must be deleted and written again.
    pub is_reset: bool,
    /// Whether the sums or diagnostics of stored runs must be computed again.
    pub affects_stored_runs: bool,
    /// How many of each were stored. The rest are new.
    pub stored: Counts,
    pub symbols: Vec<SymbolIndex>,
    pub functions: Vec<FunctionIndex>,
    pub places: Vec<PlaceIndex>,
    /// Source lines to keep, in order.
    pub lines: Vec<(FileIndex, u32)>,
    /// How the functions that were looked up were compiled. Some may be stored already.
    pub compilers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub symbols: usize,
    pub functions: usize,
    pub files: usize,
    pub places: usize,
}

/// Which instructions get rows in `epm` besides the sampled ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum EpmScope {
    /// Nothing is disassembled.
    None,
    /// Those of functions with 0.1% or more of an event's weight.
    #[default]
    Hot,
    /// Those of every sampled function.
    All,
}

impl EpmScope {
    pub const ALL: [Self; 3] = [Self::None, Self::Hot, Self::All];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Hot => "hot",
            Self::All => "all",
        }
    }

    /// Whether a function that has samples is listed whole.
    pub fn lists_whole(self, self_weight: i64, event_weight: i64) -> bool {
        match self {
            Self::None => false,
            Self::Hot => i128::from(self_weight).abs() * 1000 >= i128::from(event_weight).abs(),
            Self::All => true,
        }
    }
}
