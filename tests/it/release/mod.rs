//! What a release promises: its commands, flags and relations, its stored data, and the shape of its source.

mod interface;
mod layers;
pub mod stored;
