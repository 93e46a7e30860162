//! The vocabulary of every layer: typed addresses, build-ids, and the profile that each format becomes.

mod address;
mod benchmark;
mod build_id;
mod builder;
mod cancellation;
pub mod chunking;
pub mod counters;
mod diagnostic;
mod event;
pub mod facts;
pub mod instruction;
pub mod interrupt;
mod label;
pub mod limits;
pub mod mapping;
mod metric;
mod module;
pub mod origin;
mod profile;
mod quantity;
pub mod runtime;
pub mod staging;
mod suggest;
pub mod sums;
mod usage;
mod value;

pub use address::{Address, FileOffset, ReturnAddress, RuntimeAddress};
pub use benchmark::{benchmark_named, benchmark_of, workload_of};
pub use build_id::{BuildId, IdSource, RecordedId};
pub use builder::ProfileBuilder;
pub use cancellation::Cancellation;
pub use diagnostic::{Diagnostic, DiagnosticKind, ModuleWarning};
pub use event::{Event, StackMethod};
pub use label::FunctionLabel;
pub use metric::Metric;
pub use module::{JitCode, JitLine, ModuleKind, ModuleRef, stable_module_name};
pub use profile::*;
pub use quantity::{Direction, EvidenceKind, Memory, Quantity, Unit};
pub use suggest::suggestion;
pub use usage::Usage;
pub use value::{RowSink, Table, Value};

/// A hash map for keys that need no defence beyond a random seed.
pub type Map<K, V> = foldhash::HashMap<K, V>;
pub type Set<K> = foldhash::HashSet<K>;
/// A set that numbers its members in order of arrival.
pub type Interner<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

/// The name of code that nothing names.
pub const UNKNOWN: &str = "[unknown]";

/// Defines a position in one particular list, so that it cannot index another.
macro_rules! index_type {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
pub(crate) use index_type;

/// A time as the relations hold it: ISO 8601 in UTC, at a fixed width so that text order is time order.
pub fn iso_time(time: jiff::Timestamp) -> String {
    format!("{time:.3}")
}

/// An error and its causes, in one line.
pub fn describe_error(error: &anyhow::Error) -> String {
    // The cause of one of SQLite's only says the same again, with a number.
    let causes = itertools::Itertools::take_while_inclusive(error.chain(), |cause| !cause.is::<rusqlite::Error>());
    let line = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ").replace('\n', " ");
    // A server's address may have been given where a path or a run belongs.
    let password = regex::Regex::new(r"(://[^:/\s]*:)\S*(@)|(password=)[^\s&;]*").expect("a valid pattern");
    password.replace_all(&line, "$1$3***$2").into_owned()
}

/// Text that is safe on a terminal: control and direction characters are escaped, and a tab is a space.
pub fn printable(text: &str) -> std::borrow::Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let escape = |c: char| match c {
        '\t' => " ".to_owned(),
        c if is_unsafe(c) => c.escape_default().to_string(),
        c => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().into()
}

/// `String::from_utf8_lossy`, which is several times slower on valid text than the strict check.
pub fn text_of(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
