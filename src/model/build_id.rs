//! Build-ids, as binaries hold them and as recordings abridge them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The room that perf.data has for an id.
const RECORDED_LENGTH: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BuildId(Vec<u8>);

impl BuildId {
    /// `None` for an empty id or one of zeros, which recorders write for "no id".
    pub fn new(bytes: &[u8]) -> Option<Self> {
        bytes.iter().any(|&byte| byte != 0).then(|| Self(bytes.to_vec()))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        Self::new(&hex::decode(text.strip_prefix("0x").unwrap_or(text)).ok()?)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The id padded or cut to the length that perf.data holds.
    pub fn short(&self) -> Self {
        let mut bytes = self.0.clone();
        bytes.resize(RECORDED_LENGTH, 0);
        Self(bytes)
    }

    /// Whether a recording that holds this id may mean a file with the id `whole`.
    pub fn matches(&self, whole: &BuildId) -> bool {
        self == whole || (self.0.len() == RECORDED_LENGTH && *self == whole.short())
    }

    /// This id, then the shorter ids that a recorder may have padded with zeros to get it.
    pub fn spellings(&self) -> Vec<BuildId> {
        let padded_from =
            |&length: &usize| self.0.len() == RECORDED_LENGTH && self.0[length..].iter().all(|&byte| byte == 0);
        let shorter = [16, 8].into_iter().filter(padded_from);
        let shorter = shorter.map(|length| Self(self.0[..length].to_vec()));
        std::iter::once(self.clone()).chain(shorter).collect()
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

/// Where a module's key came from, most trustworthy first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum IdSource {
    /// Read from the file as it was mapped.
    Mapping,
    /// Read from the path when the recording ended.
    Header,
    /// Read from the path at ingest.
    File,
    /// A hash of the executable bytes.
    Code,
    /// A hash of the recording and the module's path, so it matches in no other recording.
    Recording,
}

impl IdSource {
    pub const ALL: [Self; 5] = [Self::Mapping, Self::Header, Self::File, Self::Code, Self::Recording];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mapping => "mapping",
            Self::Header => "header",
            Self::File => "file",
            Self::Code => "code",
            Self::Recording => "recording",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordedId {
    pub id: BuildId,
    pub source: IdSource,
}
