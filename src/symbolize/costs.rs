//! Writes what follows from a run's resolved locations.

use anyhow::Result;
use rusqlite::Connection;

use super::{areas, diagnostics};
use crate::model::facts::EpmScope;
use crate::model::sums::Resolved;
use crate::model::{Profile, interrupt};
use crate::store::modules::RunModule;
use crate::store::runs::{self, RunId};
use crate::store::{profile, sums};

/// Writes a run's stacks, sums and derived diagnostics, given its resolved locations.
pub fn save_costs(
    connection: &Connection,
    run: RunId,
    profile: &Profile,
    resolved: &Resolved,
    links: &[RunModule],
    scope: EpmScope,
) -> Result<()> {
    save_costs_after(|| Ok(()), connection, run, profile, resolved, links, scope)
}

/// As [`save_costs`], but runs `first` on this thread while other threads compute the sums.
pub fn save_costs_after(
    first: impl FnOnce() -> Result<()>,
    connection: &Connection,
    run: RunId,
    profile: &Profile,
    resolved: &Resolved,
    links: &[RunModule],
    scope: EpmScope,
) -> Result<()> {
    let (mut event_sums, mut gaps, mut area_sums) = Default::default();
    rayon::in_place_scope(|threads| {
        threads.spawn(|_| event_sums = super::sums::sum(profile, resolved, scope));
        threads.spawn(|_| gaps = diagnostics::diagnose(profile, resolved, links));
        threads.spawn(|_| area_sums = areas::sum(profile, resolved));
        first()?;
        profile::save_stacks(connection, run, profile, resolved)
    })?;
    interrupt::check()?;
    let (event_sums, gaps, area_sums): (Vec<_>, Vec<_>, Vec<_>) = (event_sums, gaps, area_sums);
    sums::save_areas(connection, run, &area_sums)?;
    sums::save(connection, run, resolved, &event_sums, !profile.meta.histogram || profile.meta.has_call_costs())?;
    profile::set_epm_scope(connection, run, scope)?;
    runs::add_diagnostics(connection, run, &gaps, true)
}
