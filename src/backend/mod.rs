//! The layouts: how files become objects.

pub(crate) mod plain;
pub(crate) mod volume;
