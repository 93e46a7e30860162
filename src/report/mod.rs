//! Views of a run, all read from the public relations: rows, text for a terminal, SVG and HTML.

pub mod advice;
pub mod callgraph;
mod cost;
pub mod counters;
pub mod flame;
pub mod history;
pub mod html;
pub mod listing;
mod renames;
pub mod scope;
mod stacks;
pub mod suite;
pub mod summary;
pub mod svg;
pub mod text;
pub mod top;
