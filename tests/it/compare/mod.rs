//! `diff`, `history`, `set` and `record`.

mod ab;
mod benchmarks;
mod blame;
mod builds;
mod cause;
pub mod chained;
mod counts;
mod fixture;
pub mod gate;
mod history;
mod layouts;
mod names;
mod noise;
mod real_use;
mod record;
mod relations;
mod selectors;
mod sets;
mod worktrees;
