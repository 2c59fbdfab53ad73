//! The client for `s3://`.

use object_store::{
    ClientConfigKey,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
};

use super::{is_http, misconfigured, seaweedfs::WithoutEmptyFolders, transport::Connector};
use crate::{
    Error, ErrorKind, Result,
    store::{BucketSettings, Client, is_plain_name, parse_bool},
};

pub(super) const DEFAULT_REGION: &str = "us-east-1";

pub(in crate::store) async fn connect(bucket: BucketSettings<'_>) -> Result<Client> {
    let ca_bundle = bucket.env.get("AWS_CA_BUNDLE").map(str::to_owned);
    let connector = Connector { ca_bundle, ..Connector::default() };
    let builder = configure(bucket)?.with_http_connector(connector.clone());
    #[cfg(feature = "aws-sdk")]
    let builder = super::sdk::add_profile(builder, bucket).await;
    #[cfg(not(feature = "aws-sdk"))]
    check_credential_source(&builder, bucket)?;

    let region = builder.get_config_value(&Key::Region).unwrap_or(DEFAULT_REGION.into());
    if !is_plain_name(&region) {
        return Err(Error::new(ErrorKind::InvalidInput, "the region must look like eu-west-1"));
    }
    let endpoint = bucket.endpoint_or(builder.get_config_value(&Key::S3Endpoint))?;
    let mut builder = builder.with_region(region);
    if let Some(endpoint) = &endpoint {
        builder = builder.with_config(Key::S3Endpoint, endpoint);
    }
    let forbids_http = bucket.env.get("AWS_ALLOW_HTTP").and_then(parse_bool) == Some(false);
    let allow_http = is_http(endpoint.as_deref()) && (bucket.endpoint.is_some() || !forbids_http);
    let builder =
        builder.with_config(Key::Client(ClientConfigKey::AllowHttp), allow_http.to_string());

    let service = format!("s3:{}", endpoint.unwrap_or_default());
    let store = builder.clone().build().map_err(misconfigured)?;
    #[cfg(feature = "aws-sdk")]
    let (store, extras) = super::sdk::extend(store, builder, bucket);
    #[cfg(not(feature = "aws-sdk"))]
    let extras = crate::store::client::Extras::None;
    let store = WithoutEmptyFolders { inner: store, is_seaweedfs: connector.is_seaweedfs };
    Ok(bucket.client(store, &service, extras))
}

/// What the URL and the environment say.
fn configure(bucket: BucketSettings<'_>) -> Result<AmazonS3Builder> {
    let env = bucket.env;
    let mut builder = env
        .settings("AWS_")
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_bucket_name(bucket.name)
        .with_retry(bucket.retry());
    if let Some(region) = bucket.region {
        builder = builder.with_region(region);
    }
    let value = |key| builder.get_config_value(&key);
    check_sendable(value(Key::AccessKeyId).as_deref(), value(Key::Token).as_deref())?;
    if !env.is_of_process && !has_keys(&builder) {
        return Err(no_credentials());
    }
    let endpoint = bucket.endpoint_or(value(Key::S3Endpoint).or(value(Key::Endpoint)))?;
    Ok(match endpoint {
        Some(endpoint) => builder.with_config(Key::S3Endpoint, endpoint),
        None => builder,
    })
}

/// These go into headers, where `object_store` would panic on a stray character.
pub(super) fn check_sendable(key_id: Option<&str>, token: Option<&str>) -> Result<()> {
    if key_id.into_iter().chain(token).flat_map(str::bytes).all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    let message = "the access key id or the session token holds a stray character";
    Err(Error::new(ErrorKind::InvalidInput, message))
}

pub(super) fn is_on(builder: &AmazonS3Builder, key: Key) -> bool {
    builder.get_config_value(&key).and_then(|text| parse_bool(&text)) == Some(true)
}

/// Whether the environment settles the credentials, so that no chain needs searching.
pub(super) fn has_keys(builder: &AmazonS3Builder) -> bool {
    let is_set = |key| builder.get_config_value(&key).is_some();
    is_set(Key::AccessKeyId) || is_set(Key::SecretAccessKey) || is_on(builder, Key::SkipSignature)
}

pub(super) fn no_credentials() -> Error {
    let others = if cfg!(feature = "aws-sdk") { ", or AWS_PROFILE" } else { "" };
    let message = format!(
        "no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY{others}"
    );
    Error::new(ErrorKind::PermissionDenied, message)
}

/// `object_store` would ask the instance's metadata service even when told not to.
#[cfg(not(feature = "aws-sdk"))]
fn check_credential_source(builder: &AmazonS3Builder, bucket: BucketSettings<'_>) -> Result<()> {
    let is_set = |key| builder.get_config_value(&key).is_some();
    let has_source = has_keys(builder)
        || (is_set(Key::WebIdentityTokenFile) && is_set(Key::RoleArn))
        || is_set(Key::ContainerCredentialsRelativeUri)
        || (is_set(Key::ContainerCredentialsFullUri)
            && is_set(Key::ContainerAuthorizationTokenFile));
    let is_disabled =
        bucket.env.get("AWS_EC2_METADATA_DISABLED").and_then(parse_bool) == Some(true);
    if is_disabled && !has_source { Err(no_credentials()) } else { Ok(()) }
}
