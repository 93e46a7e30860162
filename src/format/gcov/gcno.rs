//! Reads a gcno file: the flow graphs of one object's functions, and the lines of their blocks.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::framing::{FUNCTION_TAG, FunctionKey, Header, Reader};
use crate::model::{Interner, limits};

const BLOCKS_TAG: u32 = 0x0141_0000;
const ARCS_TAG: u32 = 0x0143_0000;
const LINES_TAG: u32 = 0x0145_0000;
/// The flag of an arc on the spanning tree.
const ON_TREE: u32 = 1;
/// The flag of an arc that stands for a call that does not return, or returns twice.
const FAKE: u32 = 2;
/// The limit on the length of the compiler's folder, which is copied into every file's path.
const PATH_BYTES: usize = 4096;

pub struct Graph<'a> {
    pub header: Header,
    /// Where the compiler ran, from GCC 9.
    pub directory: Option<Cow<'a, str>>,
    pub functions: Vec<Function<'a>>,
    files: Interner<&'a [u8]>,
    /// Whether clang wrote the file. Only clang ends it with zero words.
    pub(super) by_clang: bool,
    /// How many more blocks the records may declare. Each takes at least a word of the file, so more means damage.
    blocks_left: usize,
}

pub struct Function<'a> {
    pub key: FunctionKey,
    pub symbol: Cow<'a, str>,
    /// Made up by the compiler, as an implicit constructor is.
    pub artificial: bool,
    /// An index into the graph's files.
    pub file: u32,
    pub start_line: u32,
    pub(super) end_line: Option<u32>,
    pub(super) blocks: u32,
    pub arcs: Vec<Arc>,
    pub(super) mentions: Vec<BlockLine>,
}

#[derive(Clone, Copy, Debug)]
pub struct Arc {
    pub from: u32,
    pub to: u32,
    pub flags: u32,
}

/// A line that a block has code of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockLine {
    pub file: u32,
    pub line: u32,
    pub block: u32,
    /// Whether it is the highest of a stretch of the block's lines in one file.
    pub highest: bool,
}

impl Arc {
    pub(super) fn has_counter(self) -> bool {
        self.flags & ON_TREE == 0
    }

    pub(super) fn is_fake(self) -> bool {
        self.flags & FAKE != 0
    }
}

impl Function<'_> {
    /// The last line, or else the last that has code.
    pub fn last_line(&self) -> u32 {
        let own = self.mentions.iter().filter(|mention| mention.file == self.file).map(|mention| mention.line);
        self.end_line.or_else(|| own.max()).unwrap_or(0).max(self.start_line)
    }

    /// For each block, its highest line in the function's own file.
    pub fn block_lines(&self) -> Vec<Option<u32>> {
        let mut lines = vec![None; self.blocks as usize];
        for mention in self.mentions.iter().filter(|mention| mention.file == self.file) {
            lines[mention.block as usize] = lines[mention.block as usize].max(Some(mention.line));
        }
        lines
    }

    /// Whether a line can own this block. gcov excludes the entry block and the highest one, which it assumes is the
    /// exit.
    pub(super) fn can_be_owned(&self, block: u32) -> bool {
        block != 0 && block + 1 != self.blocks
    }

    fn read_block(&self, payload: &mut Reader<'_>) -> Result<u32> {
        let block = payload.word()?;
        ensure!(block < self.blocks, "it names block {block} of {}", self.blocks);
        Ok(block)
    }

    fn read_arcs(&mut self, mut payload: Reader<'_>) -> Result<()> {
        let from = self.read_block(&mut payload)?;
        while !payload.is_empty() {
            self.arcs.push(Arc { from, to: self.read_block(&mut payload)?, flags: payload.word()? });
        }
        Ok(())
    }

    fn read_lines<'a>(&mut self, mut payload: Reader<'a>, files: &mut Interner<&'a [u8]>) -> Result<()> {
        let block = self.read_block(&mut payload)?;
        let (mut file, mut owner) = (self.file, None);
        loop {
            let stretch = self.mentions.len();
            while let line @ 1.. = payload.word()? {
                self.mentions.push(BlockLine { file, line, block, highest: false });
            }
            if let Some(last) = self.mentions[stretch..].iter_mut().max_by_key(|mention| mention.line) {
                last.highest = true;
                owner = Some(*last);
            } else if self.can_be_owned(block) {
                // GCC leaves out a line's number if only the file changed, and gcov then counts the line before again.
                self.mentions.extend(owner);
            }
            match payload.string()? {
                [] => return Ok(()),
                name if name == files[file as usize] => {}
                name => file = files.insert_full(name).0 as u32,
            }
        }
    }
}

impl<'a> Graph<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (mut graph, mut reader) = Self::open(bytes)?;
        while !reader.is_empty() && !graph.by_clang {
            let offset = bytes.len() - reader.rest().len();
            graph.read_record(&mut reader).with_context(|| format!("the record at byte {offset} is damaged"))?;
        }
        Ok(graph)
    }

    fn open(bytes: &'a [u8]) -> Result<(Self, Reader<'a>)> {
        let (header, mut reader) = Reader::open(bytes, b"gcno")?;
        let directory = (header.version.major >= 9).then(|| reader.string()).transpose()?;
        ensure!(
            directory.is_none_or(|name| name.len() <= PATH_BYTES),
            "its folder's name is longer than a path can be"
        );
        if header.version.major >= 8 {
            reader.word()?;
        }
        let graph = Self {
            header,
            // Ignore a relative folder, as clang writes just `.`.
            directory: directory.filter(|name| name.starts_with(b"/")).map(String::from_utf8_lossy),
            functions: Vec::new(),
            files: Interner::default(),
            by_clang: false,
            blocks_left: bytes.len() / 4,
        };
        Ok((graph, reader))
    }

    /// The source files, as the compiler was told of them.
    pub fn files(&self) -> impl Iterator<Item = Cow<'a, str>> {
        self.files.iter().map(|name| String::from_utf8_lossy(name))
    }

    pub(super) fn exit_block(&self, function: &Function<'_>) -> usize {
        if self.header.version.at_least(4, 8) { 1 } else { (function.blocks as usize).saturating_sub(1) }
    }

    fn read_record(&mut self, reader: &mut Reader<'a>) -> Result<()> {
        let tag = reader.word()?;
        if tag == 0 {
            ensure!(reader.rest().iter().all(|&byte| byte == 0), "it has no tag");
            self.by_clang = true;
            return Ok(());
        }
        let length = reader.word()?;
        let mut payload = reader.payload(length)?;
        match (tag, self.functions.last_mut()) {
            (FUNCTION_TAG, _) => self.read_function(payload)?,
            (BLOCKS_TAG, Some(function)) => {
                ensure!(function.blocks == 0, "it lists a function's blocks again");
                function.blocks =
                    if self.header.version.major >= 8 { payload.word()? } else { (payload.rest().len() / 4) as u32 };
                let blocks = function.blocks as usize;
                self.blocks_left =
                    self.blocks_left.checked_sub(blocks).context("it has more blocks than fit the file")?;
                function.arcs.reserve(2 * blocks);
                function.mentions.reserve(2 * blocks);
            }
            (ARCS_TAG, Some(function)) => function.read_arcs(payload)?,
            (LINES_TAG, Some(function)) => function.read_lines(payload, &mut self.files)?,
            // Conditions and paths have no bearing on lines.
            _ => {}
        }
        Ok(())
    }

    fn read_function(&mut self, mut payload: Reader<'a>) -> Result<()> {
        let version = self.header.version;
        let (ident, line_checksum) = (payload.word()?, payload.word()?);
        let graph_checksum = version.at_least(4, 7).then(|| payload.word()).transpose()?;
        let symbol = payload.string()?;
        let artificial = version.major >= 8 && payload.word()? != 0;
        let file = self.files.insert_full(payload.string()?).0 as u32;
        let start_line = payload.word()?;
        let end_line = (version.major >= 8).then(|| payload.word().and_then(|_column| payload.word())).transpose()?;
        self.functions.push(Function {
            key: FunctionKey { ident, line_checksum, graph_checksum },
            symbol: String::from_utf8_lossy(&symbol[..symbol.len().min(limits::NAME)]),
            artificial,
            file,
            start_line,
            end_line,
            blocks: 0,
            arcs: Vec::new(),
            mentions: Vec::new(),
        });
        Ok(())
    }
}
