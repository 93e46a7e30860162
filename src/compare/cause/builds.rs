//! What differs between two builds of a module besides their source: flags, compiler, version and layout.

use anyhow::Result;
use itertools::Itertools;

use crate::compare::{DiffRow, Side};
use crate::model::Map;
use crate::snapshot::{Selection, Snapshot};

/// The two builds of the module that a row is in.
pub struct Builds<'a> {
    snapshot: &'a Snapshot<'a>,
    ids: [String; 2],
    pub paths: [String; 2],
}

/// Words of the compiler's own description that only the base has, and those that only the head has.
pub struct CompilerChange {
    pub words: [Vec<String>; 2],
}

impl CompilerChange {
    pub fn describe(&self) -> String {
        let is_flags = self.words.iter().flatten().all(|word| word.starts_with('-'));
        let [old, new] =
            self.words.each_ref().map(|words| if words.is_empty() { "none".to_owned() } else { words.join(" ") });
        format!("the {} changed from {old} to {new}", if is_flags { "compiler flags" } else { "compiler" })
    }
}

impl<'a> Builds<'a> {
    /// `None` unless each side has a build of its own.
    pub fn of(sides: &[Selection<'a>; 2], row: &DiffRow) -> Result<Option<Self>> {
        let sql = "SELECT build_id, coalesce(m.path, m.module) FROM run_modules u JOIN modules m USING (build_id)
                   WHERE u.run = ? AND m.module = ? AND build_id NOT LIKE 'run:%'";
        let (snapshot, modules) =
            (sides[Side::Head].snapshot, [row.base_module.as_ref().unwrap_or(&row.module), &row.module]);
        let latest = |side: Side| {
            let found =
                sides[side].runs.iter().rev().map(|run| snapshot.select::<(String, String)>(sql, [run, modules[side]]));
            found.flatten_ok().next().transpose()
        };
        let both = latest(Side::Base)?.zip(latest(Side::Head)?).filter(|(base, head)| base.0 != head.0);
        Ok(both.map(|(base, head)| Self { snapshot, ids: [base.0, head.0], paths: [base.1, head.1] }))
    }

    /// The code hash and address of each function that is one symbol, on each side.
    fn symbols(&self) -> Result<[Map<String, (i64, i64)>; 2]> {
        let sql = "SELECT function, sum(code_hash % 4294967296), min(address) FROM functions WHERE build_id = ? AND code_hash NOTNULL GROUP BY 1";
        let of = |side: Side| {
            self.snapshot
                .select(sql, [&self.ids[side]])
                .map(|rows| rows.into_iter().map(|(name, hash, at)| (name, (hash, at))).collect())
        };
        Ok([of(Side::Base)?, of(Side::Head)?])
    }

    /// The functions whose machine code is the same on both sides, and by how many bytes each has moved.
    pub fn shifts_of_unchanged(&self) -> Result<Map<String, i64>> {
        let [base, head] = self.symbols()?;
        let shift = |(name, (hash, at)): (String, (i64, i64))| {
            let (_, old) = base.get(&name).filter(|(old, _)| *old == hash)?;
            Some((name, at - old))
        };
        Ok(head.into_iter().filter_map(shift).collect())
    }

    /// A side may have sampled a part that the other has missed, so only descriptions that each side alone has are compared.
    pub fn compiler_change(&self) -> Result<Option<CompilerChange>> {
        let of = |side: Side| {
            self.snapshot
                .column::<String>("SELECT compiler FROM compilers WHERE build_id = ? ORDER BY 1", [&self.ids[side]])
        };
        let all = [of(Side::Base)?, of(Side::Head)?];
        let own = |side: Side| all[side].iter().filter(|one| !all[side.other()].contains(one)).collect_vec();
        let only_in = |one: &str, other: &str| {
            one.split(' ').filter(|word| !other.split(' ').contains(word)).map(str::to_owned).collect_vec()
        };
        // One file's flags may change, while others keep the old ones.
        let olds =
            Some(own(Side::Base)).filter(|own| !own.is_empty()).unwrap_or_else(|| all[Side::Base].iter().collect());
        let pairs = olds
            .into_iter()
            .cartesian_product(own(Side::Head))
            .filter(|(old, new)| old.split(' ').take(2).eq(new.split(' ').take(2)));
        let changes = pairs.map(|(old, new)| CompilerChange { words: [only_in(old, new), only_in(new, old)] });
        Ok(changes.filter(|change| !change.words.concat().is_empty()).min_by_key(|change| change.words.concat().len()))
    }
}
