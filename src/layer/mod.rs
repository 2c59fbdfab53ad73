//! Decorators, each of which wraps any file system.

mod cached;
mod metered;
mod tracking;

pub use cached::{CacheOptions, Cached};
pub use metered::Metered;
pub use tracking::TrackingCreatedDir;
