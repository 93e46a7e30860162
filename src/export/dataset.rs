//! A transaction on a Parquet dataset, as a store that many databases share.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::rows::ExportedRun;
use super::sharing::{Rows, SharedStore};
use crate::engine::datafusion::{DEFAULT_MEMORY_LIMIT, DataFusion, Transaction, layout};
use crate::engine::member::{Member, RowKeys, SAMPLE_RELATIONS};
use crate::model::{Value, interrupt};
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Relation};

const USED_TEXTS: &str =
    "SELECT text_hash FROM source_files UNION SELECT text_hash FROM coverage_files WHERE text_hash IS NOT NULL";

impl SharedStore for Transaction {
    fn snapshot(&mut self) -> Result<Snapshot<'static>> {
        let engine = DataFusion::on_dataset(self.dataset()?, DEFAULT_MEMORY_LIMIT);
        Snapshot::of_remote(Box::new(engine), interrupt::cancellation())
    }

    fn state(&mut self, member: &Member) -> Result<Option<String>> {
        Ok(self.read(member, &layout::STATES)?.concat().first().map(Value::to_string))
    }

    fn rows(&mut self, member: &Member, relation: &Relation) -> Result<Rows> {
        self.read(member, relation)
    }

    fn has_samples(&mut self, run: &str) -> Result<bool> {
        self.has_rows(&Member::Run(run.to_owned()), catalog::relation("stacks")?)
    }

    fn put(&mut self, member: &Member, relations: Vec<(&'static Relation, Rows)>, state: Option<String>) -> Result<()> {
        let state = state.map(|state| (&*layout::STATES, vec![vec![state.into()]]));
        let gather = |(relation, rows): (_, Rows)| anyhow::Ok((relation, self.gather_values(member, relation, &rows)?));
        let relations = relations.into_iter().chain(state).map(gather).try_collect()?;
        self.write(member, relations)
    }

    fn amend(&mut self, member: &Member, relation: &'static Relation, dropped: RowKeys, added: Rows) -> Result<()> {
        let added = self.gather_values(member, relation, &added)?;
        self.write_amendment(member, relation, dropped, added)
    }

    fn put_run(&mut self, source: &Snapshot<'_>, run: &ExportedRun, with_samples: bool, state: String) -> Result<()> {
        let member = Member::Run(run.run.clone());
        let mut relations =
            vec![(&*layout::STATES, self.gather_values(&member, &layout::STATES, &[vec![state.into()]])?)];
        for relation in member.relations() {
            let rows = if with_samples || !SAMPLE_RELATIONS.contains(&relation.name) {
                self.gather_run(source.connection(), &run.run, relation, run.narrowed_source(relation).as_deref())?
            } else {
                self.gather_values(&member, relation, &[])?
            };
            relations.push((relation, rows));
        }
        self.write(&member, relations)
    }

    fn thin(&mut self, run: &str) -> Result<()> {
        let (member, runs) = (Member::Run(run.to_owned()), catalog::relation("runs")?);
        let column = runs.columns.iter().position(|column| column.name == "thinned").context("runs.thinned")?;
        let mut rows = self.read(&member, runs)?;
        rows.iter_mut().for_each(|row| row[column] = 1.into());
        let emptied = member.relations().filter(|it| SAMPLE_RELATIONS.contains(&it.name)).map(|it| (it, Vec::new()));
        self.put(&member, emptied.chain([(runs, rows)]).collect(), None)
    }

    fn remove(&mut self, member: &Member, state: Option<String>) -> Result<()> {
        match state {
            Some(_) => self.put(member, member.relations().map(|relation| (relation, Vec::new())).collect(), state),
            None => self.delete(member),
        }
    }

    fn take_over_history(&mut self) -> bool {
        self.set_lacks_history(false)
    }

    fn always_takes_samples(&self) -> bool {
        true
    }

    fn add_text(&mut self, member: &Member, text: &dyn Fn() -> Result<String>) -> Result<()> {
        if self.has(member) { Ok(()) } else { self.write_text(member, &text()?) }
    }

    fn remove_unused_texts(&mut self) -> Result<()> {
        let hashes = self.snapshot()?.ask_remote(USED_TEXTS)?.rows.concat();
        self.retain_texts(hashes.iter().filter_map(Value::as_str));
        Ok(())
    }
}
