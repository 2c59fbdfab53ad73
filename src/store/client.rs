//! A connection to one store, whatever its kind.

use std::{sync::Arc, time::Duration};

use object_store::{ObjectStore, memory::InMemory};

use super::{Env, local::LocalStore};
use crate::{Error, ErrorKind, Path, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cloud {
    S3,
    Gcs,
    Azure,
}

/// What a URL says about a bucket.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "s3"), allow(dead_code))]
pub(crate) struct BucketSettings<'a> {
    pub name: &'a str,
    pub endpoint: Option<&'a str>,
    pub region: Option<&'a str>,
    pub timeout: Duration,
    pub env: &'a Env,
}

#[derive(Clone)]
pub(crate) struct Client {
    pub store: Arc<dyn ObjectStore>,
    /// Equal for two clients only if they see the same keys.
    pub identity: String,
    pub extras: Extras,
}

/// What a store offers beyond `ObjectStore`.
#[derive(Clone)]
pub(crate) enum Extras {
    Memory,
    Local(LocalStore),
    #[cfg(feature = "aws-sdk")]
    S3(Arc<super::cloud::Sdk>),
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    #[cfg_attr(not(any(feature = "gcs", feature = "azure")), allow(dead_code))]
    None,
}

impl Client {
    pub fn memory() -> Self {
        let identity = format!("memory:{:032x}", rand::random::<u128>());
        Self { store: Arc::new(InMemory::new()), identity, extras: Extras::Memory }
    }

    /// The whole local disk, for use under `home`.
    pub fn local(home: &Path) -> Self {
        let store = LocalStore::new(home);
        Self {
            store: Arc::new(store.clone()),
            identity: "file".into(),
            extras: Extras::Local(store),
        }
    }

    /// Sends no request.
    #[cfg_attr(not(any(feature = "s3", feature = "gcs", feature = "azure")), expect(unused))]
    pub async fn cloud(cloud: Cloud, bucket: BucketSettings<'_>) -> Result<Self> {
        match cloud {
            #[cfg(feature = "s3")]
            Cloud::S3 => super::cloud::s3::connect(bucket).await,
            #[cfg(not(feature = "s3"))]
            Cloud::S3 => Err(built_without("s3")),
            #[cfg(feature = "gcs")]
            Cloud::Gcs => super::cloud::gcs::connect(bucket),
            #[cfg(not(feature = "gcs"))]
            Cloud::Gcs => Err(built_without("gcs")),
            #[cfg(feature = "azure")]
            Cloud::Azure => super::cloud::azure::connect(bucket),
            #[cfg(not(feature = "azure"))]
            Cloud::Azure => Err(built_without("azure")),
        }
    }

    /// Counts the unfinished uploads under `prefix` that have reached an age, and drops them unless it is a dry run.
    #[cfg_attr(not(feature = "aws-sdk"), expect(unused_variables))]
    pub async fn abort_uploads(&self, prefix: &Path, age: Duration, dry_run: bool) -> Result<u64> {
        match &self.extras {
            Extras::Memory => Ok(0),
            Extras::Local(store) => store.abort_uploads(age, dry_run).await,
            #[cfg(feature = "aws-sdk")]
            Extras::S3(sdk) => sdk.abort_uploads(prefix, age, dry_run).await,
            #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
            Extras::None => {
                let message = "uploads can be listed only on S3, with the `aws-sdk` feature";
                Err(Error::new(ErrorKind::Unsupported, message))
            }
        }
    }
}

#[cfg(not(all(feature = "s3", feature = "gcs", feature = "azure")))]
fn built_without(feature: &str) -> Error {
    let message = format!("this build of prefixfs lacks the `{feature}` feature");
    Error::new(ErrorKind::Unsupported, message)
}
