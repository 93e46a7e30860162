//! What is known about one binary.
