//! Loopback servers for tests and benchmarks.
//!
//! Everything here blocks, and needs no runtime. Failures to set up panic, as befits a test.

mod azurite;
mod bucket;
mod minio;
mod other_s3;
mod process;
mod proxy;
mod wire;

pub use azurite::Azurite;
pub use bucket::Bucket;
pub use minio::Minio;
pub use other_s3::S3Server;
pub use process::skip;
pub use proxy::{Action, Injected, Link, Proxy, Traffic};
pub use wire::{Reply, Request};
