//! Clients for S3, GCS and Azure: `object_store`'s, over our own transport and under one time limit.

#[cfg(feature = "azure")]
pub(super) mod azure;
#[cfg(feature = "gcs")]
pub(super) mod gcs;
mod progress;
#[cfg(feature = "s3")]
pub(super) mod s3;
#[cfg(feature = "aws-sdk")]
mod sdk;
#[cfg(feature = "s3")]
mod seaweedfs;
mod timeout;
mod transport;

use std::{sync::Arc, time::Duration};

use object_store::{BackoffConfig, ObjectStore, RetryConfig};

#[cfg(feature = "aws-sdk")]
pub(crate) use self::sdk::Sdk;
use self::timeout::TimeoutStore;
use super::{
    BucketSettings, Client, client::Extras, endpoint::parse_endpoint, error::causes, refusal::scrub,
};
use crate::{Error, ErrorKind, Result};

impl BucketSettings<'_> {
    /// The URL's endpoint, or else the one that was configured.
    fn endpoint_or(&self, configured: Option<String>) -> Result<Option<String>> {
        self.endpoint.or(configured.as_deref()).map(parse_endpoint).transpose()
    }

    /// Retries for as long as `timeout` lets it.
    fn retry(&self) -> RetryConfig {
        let max_backoff =
            (self.timeout / 8).clamp(Duration::from_millis(10), Duration::from_secs(2));
        let init_backoff = (max_backoff / 2).min(Duration::from_millis(25));
        let backoff = BackoffConfig { init_backoff, max_backoff, base: 3.0 };
        RetryConfig { backoff, max_retries: 100_000, retry_timeout: self.timeout }
    }

    fn client(&self, store: impl ObjectStore, service: &str, extras: Extras) -> Client {
        let store = Arc::new(TimeoutStore::new(store, self.timeout));
        Client { store, identity: format!("{service}/{}", self.name), extras }
    }
}

fn is_http(endpoint: Option<&str>) -> bool {
    endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"))
}

/// A builder's complaint, which may quote a key that it could not read.
fn misconfigured(error: object_store::Error) -> Error {
    let cause = causes(&error).nth(1).map_or_else(|| error.to_string(), ToString::to_string);
    Error::new(ErrorKind::InvalidInput, format!("the store is set up wrongly: {}", scrub(&cause)))
}
