//! The flags that the views share.
