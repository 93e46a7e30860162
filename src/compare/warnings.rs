//! What makes two sides unlike, other than their code.

use anyhow::Result;
use itertools::Itertools;

use super::Side;
use super::identity::Identity;
use super::measured::Measured;
use super::statistics::Sides;
use crate::model::Set;
use crate::snapshot::Snapshot;

/// A difference of fewer percentage points than this is not worth a warning.
const COMPLETE_STACKS: f64 = 10.0;
/// A module with less than this share of the weight does not matter.
const NOTABLE_SHARE: f64 = 0.01;
/// A recorder may lose this share of its samples before their total is in doubt.
pub const TOLERATED_LOSS: f64 = 0.02;

pub fn about(
    measured: &Measured<'_>,
    sides: Sides<'_>,
    identity: &Identity<'_>,
    is_paired: bool,
) -> Result<Vec<String>> {
    let mut checker = Checker { measured, sides, identity, warnings: Vec::new() };
    checker.repeats(is_paired)?;
    if !measured.is_exact() {
        checker.settings()?;
        checker.losses(is_paired)?;
        checker.stacks()?;
        checker.debug_information()?;
    }
    if identity.lacks_symbol_tables() {
        checker.warnings.push(
            "some binaries' symbol tables are not stored, so their functions count as `added` or `removed` if only one side sampled them"
                .into(),
        );
    }
    Ok(checker.warnings)
}

/// The share of these runs' samples that their recorder lost.
pub fn lost_share(snapshot: &Snapshot<'_>, runs: &[impl AsRef<str>]) -> Result<f64> {
    let sql = "SELECT (SELECT total(count) FROM diagnostics WHERE run = ?1 AND kind = 'lost_samples'),
                      (SELECT total(samples) FROM events WHERE run = ?1)";
    let (mut lost, mut kept) = (0.0, 0.0);
    for run in runs {
        let (run_lost, run_kept): (f64, f64) = snapshot.one(sql, [run.as_ref()])?;
        (lost, kept) = (lost + run_lost, kept + run_kept);
    }
    Ok(if lost > 0.0 { lost / (lost + kept) } else { 0.0 })
}

struct Checker<'a, 'i> {
    identity: &'a Identity<'i>,
    measured: &'a Measured<'a>,
    sides: Sides<'a>,
    warnings: Vec<String>,
}

impl Checker<'_, '_> {
    fn runs(&self, side: Side) -> impl Iterator<Item = &str> {
        self.sides.split(self.sides.runs)[side].iter().map(|run| run.name.as_str())
    }

    /// The distinct texts that a query of a run, `?1`, and the event, `?2`, gives on each side.
    fn distinct(&self, sql: &str) -> Result<[Vec<String>; 2]> {
        let sql = format!("SELECT * FROM ({sql}) WHERE ?2 IS NOT NULL");
        let mut found: [Vec<String>; 2] = Default::default();
        for side in Side::BOTH {
            for run in self.runs(side) {
                let event = self.measured.snapshot().event_in(run, &self.measured.event)?;
                let texts = self.measured.snapshot().select::<(Option<String>,)>(&sql, [run, &event])?;
                found[side].extend(texts.into_iter().filter_map(|(text,)| text));
            }
            found[side] = found[side].iter().sorted().dedup().cloned().collect();
        }
        Ok(found)
    }

    fn differ(&mut self, what: &str, [base, head]: [String; 2]) {
        self.warnings.push(format!("the sides differ in {what}: {base} in the base, {head} in the head"));
    }

    fn repeats(&mut self, is_paired: bool) -> Result<()> {
        let single = Side::BOTH.into_iter().filter(|&side| self.runs(side).count() == 1).collect_vec();
        match single[..] {
            _ if is_paired || self.measured.runs.iter().all(|run| run.quantum == 0.0) => {}
            [side] => self
                .warnings
                .push(format!("the {} has one run, so its noise is taken to be like the other side's", side.name())),
            [_, _] => self.warnings.push(
                "with one run a side, the bounds rest on sampling error, which understates the noise; \
                 `pipa-db record --repeat 5` records more"
                    .into(),
            ),
            _ => {}
        }
        let base: Set<&str> = self.runs(Side::Base).collect();
        let shared =
            self.runs(Side::Head).find(|run| base.contains(run)).map(|run| format!("run {run} is on both sides"));
        self.warnings.extend(shared);
        let commits = self.distinct("SELECT commit_sha FROM runs WHERE run = ?1")?;
        for side in Side::BOTH {
            let mixed = match commits[side].len() {
                0 | 1 => self.identity.mixed_module(side).map(|module| format!("several builds of {module}")),
                count => Some(format!("{count} commits")),
            };
            self.warnings.extend(
                mixed.map(|what| format!("the {}'s runs are taken as repeats, but are of {what}", side.name())),
            );
        }
        Ok(())
    }

    fn settings(&mut self) -> Result<()> {
        for (what, sql) in [
            ("event", "SELECT raw_event FROM events WHERE run = ?1"),
            ("host", "SELECT host FROM runs WHERE run = ?1"),
            ("architecture", "SELECT arch FROM runs WHERE run = ?1"),
            ("how stacks were recorded", "SELECT stack_method FROM events WHERE run = ?1 AND event = ?2"),
        ] {
            let found = self.distinct(sql)?;
            if found[Side::Base] != found[Side::Head] && found.iter().all(|values| !values.is_empty()) {
                self.differ(what, found.map(|values| values.join(", ")));
            }
        }
        Ok(())
    }

    fn losses(&mut self, is_paired: bool) -> Result<()> {
        let mut lost = [0.0; 2];
        for side in Side::BOTH {
            for run in self.runs(side) {
                let sql = "SELECT total(count) FROM diagnostics WHERE run = ? AND kind = 'lost_samples'";
                lost[side] += self.measured.snapshot().one::<(f64,)>(sql, [run])?.0;
            }
        }
        // The verdict of `ab` does not rest on samples, so a small loss is not worth a warning there.
        let runs = Side::BOTH.into_iter().flat_map(|side| self.runs(side)).collect_vec();
        if lost != [0.0; 2] && (!is_paired || lost_share(self.measured.snapshot(), &runs)? > TOLERATED_LOSS) {
            let [base, head] = lost;
            self.warnings
                .push(format!("lost samples make the weights too low: {base} in the base, {head} in the head"));
        }
        for (what, sql) in [
            ("was cut short", "SELECT run FROM runs WHERE run = ?1 AND partial"),
            ("has no samples", "SELECT run FROM events WHERE run = ?1 AND event = ?2 AND weight = 0"),
        ] {
            let runs = self.distinct(sql)?.concat();
            self.warnings.extend(runs.iter().unique().map(|run| format!("run {run} {what}")));
        }
        Ok(())
    }

    fn stacks(&mut self) -> Result<()> {
        let sql = "SELECT 100 * total(CASE WHEN ending = 'complete' THEN weight END) / total(weight) FROM stacks
                   WHERE run = ? AND event = ? AND ending <> 'not_recorded'";
        let mut complete: [Option<f64>; 2] = [None; 2];
        for side in Side::BOTH {
            // That takes a pass over a run's stacks, and repeats are alike in it.
            if let Some(run) = self.runs(side).last() {
                let event = self.measured.snapshot().event_in(run, &self.measured.event)?;
                complete[side] = self.measured.snapshot().one::<(_,)>(sql, [run, &event])?.0;
            }
        }
        if let [Some(base), Some(head)] = complete
            && (base - head).abs() >= COMPLETE_STACKS
        {
            self.differ(
                "their share of complete stacks, which total costs depend on",
                [base, head].map(|share| format!("{share:.0}%")),
            );
        }
        Ok(())
    }

    fn debug_information(&mut self) -> Result<()> {
        let sql = format!(
            "SELECT m.module || char(10) || CASE WHEN has_inlines AND has_lines THEN 'full' WHEN has_lines THEN 'lines only'
               WHEN has_symbols THEN 'symbols only' ELSE 'none' END
             FROM run_modules u JOIN modules m USING (build_id) JOIN events e USING (run)
             JOIN module_costs c ON c.run = e.run AND c.event = e.event AND c.module = m.module
             WHERE u.run = ?1 AND e.event = ?2 AND c.self_weight >= e.weight * {NOTABLE_SHARE}"
        );
        let found = self.distinct(&sql)?;
        let [base, head] =
            found.each_ref().map(|found| found.iter().filter_map(|text| text.rsplit_once('\n')).into_group_map());
        for (module, old) in base.iter().sorted() {
            if let Some(new) = head.get(self.identity.head_name(module)).filter(|new| *new != old) {
                self.differ(&format!("debug information for {module}"), [old, new].map(|levels| levels.join(", ")));
            }
        }
        Ok(())
    }
}
