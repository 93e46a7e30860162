//! The text that callgrind and cachegrind write: exact costs by position, and inclusive costs by call.

use anyhow::{Context, Result, bail, ensure};

use crate::model::{Interner, Map, index_type, limits};

index_type!(NameIndex);

/// Where a cost arose, or a call went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub object: Option<NameIndex>,
    pub function: Option<NameIndex>,
    /// The file that defines the function.
    pub function_file: Option<NameIndex>,
    /// The file of `line`, which differs for inlined code.
    pub file: Option<NameIndex>,
    pub line: u64,
    /// The ELF address, or 0.
    pub address: u64,
}

pub enum Entry {
    /// [`Parser::costs`] arose at this site.
    Own(Site),
    /// [`Parser::costs`] arose in these calls.
    Calls {
        from: Site,
        to: Site,
        count: u64,
    },
    /// The costs that follow are those of [`Parser::events`].
    Events,
    Nothing,
    Unreadable,
}

/// What the next line of positions belongs to.
enum Pending {
    Calls { to: Site, count: u64 },
    Jump,
}

/// Objects, files and functions number their names apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NameKind {
    Object,
    File,
    Function,
}

#[derive(Default)]
pub struct Parser {
    pub events: Vec<String>,
    /// Those of the latest entry, one for each of the first events.
    pub costs: Vec<u64>,
    pub command: Option<String>,
    pub creator: Option<String>,
    /// The long names that `event:` lines give.
    pub event_descriptions: Map<String, String>,
    pub pid: Option<i32>,
    /// The first event's cost, by each `totals:` line so far.
    pub stated_total: Option<u64>,
    names: Interner<String>,
    ids: Map<(NameKind, u64), NameIndex>,
    has_version: bool,
    has_addresses: bool,
    lacks_lines: bool,
    site: Site,
    callee: Site,
    pending: Option<Pending>,
}

impl Parser {
    pub fn name(&self, name: Option<NameIndex>) -> Option<&str> {
        name.map(|name| self.names[name.index()].as_str()).filter(|name| !matches!(*name, "???" | "~" | ""))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn is_by_valgrind(&self) -> bool {
        self.creator.as_ref().is_some_and(|creator| creator.starts_with("callgrind") || creator.starts_with("xtree"))
    }

    /// Whether the writer always ends its files with a `totals:` or `summary:` line.
    pub fn ends_with_totals(&self) -> bool {
        match &self.creator {
            Some(creator) => self.is_by_valgrind() || creator == "stackprof" || creator.starts_with("xdebug 3"),
            // cachegrind names neither itself nor a version.
            None => {
                !self.has_version && self.command.is_some() && self.events.first().is_some_and(|first| first == "Ir")
            }
        }
    }

    /// Whether the last line announced a call or a jump, which the next must complete.
    pub fn is_in_the_middle_of_an_entry(&self) -> bool {
        self.pending.is_some()
    }

    pub fn line(&mut self, line: &str) -> Result<Entry> {
        let line = line.trim_start();
        match line.as_bytes().first() {
            None | Some(b'#') => return Ok(Entry::Nothing),
            Some(b'0'..=b'9' | b'+' | b'-' | b'*') => return Ok(self.cost_line(line).unwrap_or(Entry::Unreadable)),
            Some(_) => {}
        }
        let Some(at) = line.find(['=', ':']) else { return Ok(Entry::Unreadable) };
        let (key, value) = (&line[..at], line[at + 1..].trim());
        if line[at..].starts_with(':') {
            return self.header(key, value);
        }
        Ok(self.specification(key, value).map_or(Entry::Unreadable, |()| Entry::Nothing))
    }

    fn header(&mut self, key: &str, value: &str) -> Result<Entry> {
        let words = || value.split_whitespace();
        match key {
            "version" if !matches!(value, "1" | "0") => {
                bail!("has callgrind's format in version {value}, and this pipa-db reads version 1")
            }
            "events" => {
                self.events = words().take(limits::EVENTS + 1).map(str::to_owned).collect();
                ensure!(!self.events.is_empty(), "names no events");
                return Ok(Entry::Events);
            }
            "positions" => {
                ensure!(words().all(|word| matches!(word, "instr" | "line")), "has the unknown positions {value}");
                self.has_addresses = words().any(|word| word == "instr");
                self.lacks_lines = words().all(|word| word != "line");
            }
            "totals" => {
                let total = words().next().and_then(number).context("has totals that are no numbers")?;
                self.stated_total = Some(self.stated_total.unwrap_or(0).saturating_add(total));
            }
            "cmd" => self.command = Some(value.to_owned()),
            "creator" => self.creator = Some(value.to_owned()),
            "version" => self.has_version = true,
            "event" if self.event_descriptions.len() < limits::EVENTS => {
                let described =
                    value.split_once(':').map(|(name, text)| (name.trim().to_owned(), text.trim().to_owned()));
                self.event_descriptions.extend(described);
            }
            "pid" => self.pid = value.parse().ok(),
            "part" | "thread" | "desc" | "event" | "summary" => {}
            _ => return Ok(Entry::Unreadable),
        }
        Ok(Entry::Nothing)
    }

    fn specification(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "ob" => self.site.object = Some(self.named(NameKind::Object, value)?),
            "fl" | "fi" | "fe" => self.site.file = Some(self.named(NameKind::File, value)?),
            "fn" => {
                self.site.function = Some(self.named(NameKind::Function, value)?);
                self.site.function_file = self.site.file;
            }
            "cob" => self.callee.object = Some(self.named(NameKind::Object, value)?),
            "cfi" | "cfl" => self.callee.file = Some(self.named(NameKind::File, value)?),
            "cfn" => self.callee.function = Some(self.named(NameKind::Function, value)?),
            "jfi" => drop(self.named(NameKind::File, value)?),
            "jfn" => drop(self.named(NameKind::Function, value)?),
            "jump" | "jcnd" => self.pending = Some(Pending::Jump),
            "calls" => {
                let mut words = value.split_ascii_whitespace();
                let count = number(words.next()?)?;
                let (address, line) = self.position(&mut words).unwrap_or_default();
                let (object, file) = (self.callee.object.take(), self.callee.file.take().or(self.site.file));
                let (object, function) = (object.or(self.site.object), self.callee.function);
                let to = Site { object, function, function_file: file, file, line, address };
                self.pending = Some(Pending::Calls { to, count });
            }
            _ => return None,
        }
        Some(())
    }

    /// `(7) name` gives a name an id, and `(7)` stands for it from then on.
    fn named(&mut self, kind: NameKind, value: &str) -> Option<NameIndex> {
        let numbered = value.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let numbered = numbered.and_then(|(id, name)| Some((id.parse().ok()?, name.trim_start())));
        let name = match numbered {
            Some((id, "")) => return self.ids.get(&(kind, id)).copied(),
            Some((_, name)) => name,
            None => value,
        };
        let name = &name[..name.floor_char_boundary(limits::NAME)];
        let index =
            NameIndex::new(self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.to_owned()).0));
        self.ids.extend(numbered.map(|(id, _)| ((kind, id), index)));
        Some(index)
    }

    /// An address and a line, each absolute or relative to that of the last cost.
    fn position<'a>(&self, words: &mut impl Iterator<Item = &'a str>) -> Option<(u64, u64)> {
        let mut next = |last: u64| {
            let word = words.next()?;
            match word.split_at_checked(1)? {
                ("*", "") => Some(last),
                ("+", step) => last.checked_add(number(step)?),
                ("-", step) => last.checked_sub(number(step)?),
                _ => number(word),
            }
        };
        let address = if self.has_addresses { next(self.site.address)? } else { 0 };
        Some((address, if self.lacks_lines { 0 } else { next(self.site.line)? }))
    }

    fn cost_line(&mut self, line: &str) -> Option<Entry> {
        let (pending, mut words) = (self.pending.take(), line.split_ascii_whitespace());
        (self.site.address, self.site.line) = self.position(&mut words)?;
        self.costs.clear();
        for word in words {
            self.costs.push(if word == "." { 0 } else { number(word)? });
        }
        (self.costs.len() <= self.events.len()).then_some(match pending {
            None => Entry::Own(self.site),
            Some(Pending::Jump) => Entry::Nothing,
            Some(Pending::Calls { to, count }) => Entry::Calls { from: self.site, to, count },
        })
    }
}

fn number(word: &str) -> Option<u64> {
    word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// Whether the first lines of a text are callgrind's. Converters leave out its first comment, but not the events.
/// Some define all their files before the first function.
pub fn recognises(lines: &[String]) -> bool {
    let has = |start: &str| lines.iter().any(|line| line.starts_with(start));
    has("# callgrind format") || (has("events:") && ["fn=", "fl=", "ob=", "summary:"].into_iter().any(has))
}
