//! The SDK's credential chain and profiles, for `object_store`.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region, meta::region::ProvideRegion, profile};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use object_store::{
    CredentialProvider,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider},
};
use parking_lot::Mutex;

use crate::{
    Error, ErrorKind,
    store::{
        BucketSettings,
        cloud::s3::{DEFAULT_REGION, check_sendable, has_keys, no_credentials},
        error::causes,
        refusal::scrub,
    },
};

/// Credentials are renewed this long before they expire, or halfway there if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(5 * 60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Fills in the credentials, the region and the endpoint that the URL and the environment leave open.
pub(in crate::store::cloud) async fn add_profile(
    mut builder: AmazonS3Builder,
    bucket: BucketSettings<'_>,
) -> AmazonS3Builder {
    let region = builder.get_config_value(&Key::Region).map(Region::new);
    let has_endpoint = builder.get_config_value(&Key::S3Endpoint).is_some();
    if !bucket.env.is_of_process || (has_keys(&builder) && region.is_some() && has_endpoint) {
        return builder;
    }
    // The SDK's own search for a region ends at the metadata service, which takes seconds to miss.
    let region = match region {
        Some(region) => region,
        None => ProvideRegion::region(&profile::ProfileFileRegionProvider::new())
            .await
            .unwrap_or(Region::from_static(DEFAULT_REGION)),
    };
    builder = builder.with_region(region.to_string());
    let config =
        Box::pin(aws_config::defaults(BehaviorVersion::latest()).region(region).load()).await;
    if let Some(endpoint) = config.endpoint_url().filter(|_| !has_endpoint) {
        builder = builder.with_config(Key::S3Endpoint, endpoint);
    }
    match config.credentials_provider().filter(|_| !has_keys(&builder)) {
        Some(chain) => builder.with_credentials(Arc::new(Renewing::new(chain))),
        None => builder,
    }
}

struct Renewing {
    chain: SharedCredentialsProvider,
    current: Mutex<Option<Lease>>,
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Lease {
    credential: Arc<AwsCredential>,
    renew_at: Option<SystemTime>,
    expires_at: Option<SystemTime>,
}

fn is_ahead(moment: Option<SystemTime>) -> bool {
    moment.is_none_or(|moment| SystemTime::now() < moment)
}

impl Renewing {
    fn new(chain: SharedCredentialsProvider) -> Self {
        Self { chain, current: Mutex::default(), renewing: tokio::sync::Mutex::default() }
    }

    fn current_if(&self, is_good: impl Fn(&Lease) -> bool) -> Option<Arc<AwsCredential>> {
        self.current
            .lock()
            .as_ref()
            .filter(|lease| is_good(lease))
            .map(|lease| lease.credential.clone())
    }

    async fn renew(&self) -> Result<Arc<AwsCredential>, Error> {
        // Whatever comes of this try, the old credentials serve while they last.
        if let Some(lease) = self.current.lock().as_mut() {
            lease.renew_at = lease.expires_at.min(Some(SystemTime::now() + PAUSE_AFTER_FAILURE));
        }
        let found = match self.chain.provide_credentials().await {
            Ok(found) => found,
            Err(cause) => {
                // A source that has worked is likelier down than wrong, and an engine resumes only after a retryable error.
                let has_worked = self.current.lock().is_some();
                let error = explain(&cause);
                let error = if has_worked { error.with_retryable(true) } else { error };
                return self.current_if(|lease| is_ahead(lease.expires_at)).ok_or(error);
            }
        };
        check_sendable(Some(found.access_key_id()), found.session_token())?;
        let credential = Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        });
        let renew_at = found.expiry().map(|expiry| {
            let lifetime = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEWAL_MARGIN.min(lifetime / 2)
        });
        let lease = Lease { credential: credential.clone(), renew_at, expires_at: found.expiry() };
        *self.current.lock() = Some(lease);
        Ok(credential)
    }
}

#[async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let fresh = || self.current_if(|lease| is_ahead(lease.renew_at));
        if let Some(credential) = fresh() {
            return Ok(credential);
        }
        let _alone = self.renewing.lock().await;
        match fresh() {
            Some(credential) => Ok(credential),
            None => self.renew().await.map_err(Error::into_store),
        }
    }
}

impl fmt::Debug for Renewing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewing").finish_non_exhaustive()
    }
}

fn explain(error: &CredentialsError) -> Error {
    let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
    let message = format!("cannot get credentials: {}", scrub(&cause));
    match error {
        CredentialsError::CredentialsNotLoaded(_) => no_credentials(),
        CredentialsError::ProviderTimedOut(_) => Error::new(ErrorKind::Unavailable, message),
        _ => Error::new(ErrorKind::PermissionDenied, message),
    }
}

/// `object_store`'s credentials, for the SDK.
pub(super) struct Borrowed(pub AwsCredentialProvider);

impl ProvideCredentials for Borrowed {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let found = self.0.get_credential().await.map_err(Error::from_store);
            let found = found.map_err(CredentialsError::provider_error)?;
            Ok(Credentials::new(
                &found.key_id,
                &found.secret_key,
                found.token.clone(),
                None,
                "prefixfs",
            ))
        })
    }
}

impl fmt::Debug for Borrowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Borrowed").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use aws_credential_types::credential_fn::provide_credentials_fn;

    use super::*;

    /// Gives one set of credentials that lasts an hour, and then only failures.
    fn failing_after_one() -> Renewing {
        let calls = Arc::new(Mutex::new(0));
        Renewing::new(SharedCredentialsProvider::new(provide_credentials_fn(move || {
            *calls.lock() += 1;
            let expiry = SystemTime::now() + Duration::from_secs(3600);
            std::future::ready(match *calls.lock() {
                1 => Ok(Credentials::new("first", "secret", None, Some(expiry), "test")),
                _ => Err(CredentialsError::provider_error("the issuer is down")),
            })
        })))
    }

    #[tokio::test]
    async fn credentials_outlast_a_failed_renewal_until_they_expire() {
        let provider = failing_after_one();
        provider.get_credential().await.unwrap();
        let past = Some(SystemTime::UNIX_EPOCH);

        provider.current.lock().as_mut().unwrap().renew_at = past;
        assert_eq!(provider.get_credential().await.unwrap().key_id, "first");

        let mut lease = provider.current.lock().clone().unwrap();
        (lease.renew_at, lease.expires_at) = (past, past);
        *provider.current.lock() = Some(lease);
        let error = Error::from_store(provider.get_credential().await.unwrap_err());
        assert!(error.message().contains("the issuer is down") && error.is_retryable(), "{error}");
    }
}
