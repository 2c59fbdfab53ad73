//! What only the AWS SDK can do. It is slow to start, so nothing here runs until it is needed.

mod copy;
mod credentials;
mod raw_keys;
mod uploads;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use aws_sdk_s3::{
    config::{
        BehaviorVersion, Region, RequestChecksumCalculation, http::HttpResponse,
        timeout::TimeoutConfig,
    },
    error::{ProvideErrorMetadata, SdkError},
};
use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider,
};

pub(super) use self::credentials::add_profile;
use self::{copy::LargeCopies, credentials::Borrowed};
use super::s3::is_on;
use crate::{
    Error, ErrorKind,
    store::{
        BucketSettings,
        client::Extras,
        error::causes,
        refusal::{Refusal, scrub},
    },
};

/// The SDK's client for one bucket, with the endpoint and the credentials of `object_store`'s.
pub(crate) struct Sdk {
    bucket: String,
    settings: AmazonS3Builder,
    credentials: AwsCredentialProvider,
    timeout: Duration,
    client: OnceLock<aws_sdk_s3::Client>,
}

pub(super) fn extend(
    store: AmazonS3,
    settings: AmazonS3Builder,
    bucket: BucketSettings<'_>,
) -> (LargeCopies, Extras) {
    let sdk = Arc::new(Sdk {
        bucket: bucket.name.to_owned(),
        settings,
        credentials: store.credentials().clone(),
        timeout: bucket.timeout,
        client: OnceLock::new(),
    });
    (LargeCopies { inner: store, sdk: sdk.clone() }, Extras::S3(sdk))
}

impl Sdk {
    pub(crate) fn bucket(&self) -> &str {
        &self.bucket
    }

    /// Each of its calls ends within `timeout`. Pass its errors through [`Sdk::error`].
    pub(crate) fn client(&self) -> &aws_sdk_s3::Client {
        self.client.get_or_init(|| {
            let mut config = aws_sdk_s3::Config::builder()
                .behavior_version(BehaviorVersion::latest())
                .region(self.setting(Key::Region).map(Region::new))
                .credentials_provider(Borrowed(self.credentials.clone()))
                .identity_cache(aws_sdk_s3::config::IdentityCache::no_cache())
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .timeout_config(TimeoutConfig::builder().operation_timeout(self.timeout).build());
            if let Some(endpoint) = self.setting(Key::S3Endpoint) {
                // A virtual-hosted endpoint names the bucket already, and the SDK would add it again.
                let is_virtual = is_on(&self.settings, Key::VirtualHostedStyleRequest);
                let named = format!("://{}.", self.bucket);
                let endpoint =
                    if is_virtual { endpoint.replacen(&named, "://", 1) } else { endpoint };
                config = config.endpoint_url(endpoint).force_path_style(!is_virtual);
            }
            aws_sdk_s3::Client::from_conf(config.build())
        })
    }

    fn setting(&self, key: Key) -> Option<String> {
        self.settings.get_config_value(&key)
    }

    /// Classifies one of the SDK's errors, and leaves its secrets behind. Never `NotFound`.
    pub(crate) fn error<E>(error: SdkError<E, HttpResponse>) -> Error
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        if let SdkError::ServiceError(failure) = &error {
            let (reply, fields) = (failure.raw(), failure.err());
            let (code, message) = (fields.code(), fields.message());
            let region = reply.headers().get("x-amz-bucket-region");
            return Refusal { status: reply.status().as_u16(), code, message, region }.to_error();
        }
        let ours = causes(&error).find_map(|cause| cause.downcast_ref::<Error>());
        ours.cloned().unwrap_or_else(|| {
            let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
            Error::new(ErrorKind::Unavailable, format!("the request failed: {}", scrub(&cause)))
        })
    }
}
