//! gcda and gcno files.
