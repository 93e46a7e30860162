//! folded
