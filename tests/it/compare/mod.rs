//! `diff`, `history`, `set` and `record`.

mod builds;
mod counts;
mod fixture;
mod gate;
mod history;
mod names;
mod noise;
mod record;
mod selectors;
mod sets;
