//! Works out and writes what follows from a run's resolved locations.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::Connection;

use super::{areas, diagnostics};
use crate::model::facts::EpmScope;
use crate::model::sums::{Area, AreaCost, Resolved, Sums};
use crate::model::{Diagnostic, Profile, interrupt};
use crate::store::modules::RunModule;
use crate::store::runs::{self, RunId};
use crate::store::{profile, sums};

/// A run's sums and derived diagnostics.
pub struct RunCosts<'a> {
    profile: &'a Profile,
    resolved: &'a Resolved,
    scope: EpmScope,
    event_sums: Vec<Sums>,
    area_sums: Vec<BTreeMap<Area<'a>, AreaCost>>,
    gaps: Vec<Diagnostic>,
}

impl<'a> RunCosts<'a> {
    pub fn new(profile: &'a Profile, resolved: &'a Resolved, links: &[RunModule], scope: EpmScope) -> Self {
        let (event_sums, (gaps, area_sums)) = rayon::join(
            || super::sums::sum(profile, resolved, scope),
            || rayon::join(|| diagnostics::diagnose(profile, resolved, links), || areas::sum(profile, resolved)),
        );
        Self { profile, resolved, scope, event_sums, area_sums, gaps }
    }

    pub fn save(&self, connection: &Connection, run: RunId) -> Result<()> {
        interrupt::check()?;
        let meta = &self.profile.meta;
        sums::save_areas(connection, run, &self.area_sums)?;
        sums::save(connection, run, self.resolved, &self.event_sums, !meta.histogram || meta.has_call_costs())?;
        profile::set_epm_scope(connection, run, self.scope)?;
        runs::add_diagnostics(connection, run, &self.gaps, true)
    }
}

/// Writes a run's stacks while other threads work out its costs, and then those.
pub fn save_stacks_and_costs(
    connection: &Connection,
    run: RunId,
    profile: &Profile,
    resolved: &Resolved,
    links: &[RunModule],
    scope: EpmScope,
) -> Result<()> {
    let mut costs = None;
    rayon::in_place_scope(|threads| {
        threads.spawn(|_| costs = Some(RunCosts::new(profile, resolved, links, scope)));
        profile::save_stacks(connection, run, profile, resolved)
    })?;
    costs.map_or(Ok(()), |costs| costs.save(connection, run))
}
