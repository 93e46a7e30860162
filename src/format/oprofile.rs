//! oprofile
