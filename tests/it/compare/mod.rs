//! `diff`, `history`, `set` and `record`.

mod ab;
mod benchmarks;
mod blame;
mod builds;
mod cause;
mod chained;
mod counts;
mod fixture;
mod gate;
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
