//! The client for `az://`.

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::{is_http, misconfigured, transport::Connector};
use crate::{
    Error, ErrorKind, Result,
    store::{BucketSettings, Client, Env, client::Extras, endpoint::is_plain_name},
};

/// The names that Azure's own tools read, and `object_store` does not.
const ALIASES: [(&str, Key); 3] = [
    ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
    ("AZURE_STORAGE_KEY", Key::AccessKey),
    ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
];

pub(in crate::store) fn connect(bucket: BucketSettings<'_>) -> Result<Client> {
    let env = bucket.env;
    let aliases = ALIASES.into_iter().filter_map(|(name, key)| Some((key, env.get(name)?)));
    let mut builder = (connection_string(env).chain(aliases).chain(env.settings("AZURE_")))
        .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_container_name(bucket.name)
        .with_retry(bucket.retry())
        .with_http_connector(Connector::default());
    let account = builder.get_config_value(&Key::AccountName).filter(|name| is_plain_name(name));
    let account = account.ok_or_else(|| {
        let message = "set AZURE_STORAGE_ACCOUNT_NAME to the name of the storage account";
        Error::new(ErrorKind::InvalidInput, message)
    })?;
    // The national clouds differ from the public one in this suffix alone.
    let suffixed = connection_fields(env).find(|(name, _)| *name == "EndpointSuffix");
    let suffixed = suffixed.map(|(_, suffix)| format!("https://{account}.blob.{suffix}"));
    let endpoint = bucket.endpoint_or(builder.get_config_value(&Key::Endpoint).or(suffixed))?;
    if let Some(endpoint) = &endpoint {
        builder = builder.with_endpoint(endpoint.clone()).with_allow_http(is_http(Some(endpoint)));
    }
    let service = format!("az:{account}:{}", endpoint.unwrap_or_default());
    Ok(bucket.client(builder.build().map_err(misconfigured)?, &service, Extras::None))
}

fn connection_fields(env: &Env) -> impl Iterator<Item = (&str, &str)> {
    let fields = env.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default().split(';');
    fields.filter_map(|field| field.trim().split_once('='))
}

fn connection_string(env: &Env) -> impl Iterator<Item = (Key, &str)> {
    connection_fields(env).filter_map(|field| match field {
        ("AccountName", value) => Some((Key::AccountName, value)),
        ("AccountKey", value) => Some((Key::AccessKey, value)),
        ("SharedAccessSignature", value) => Some((Key::SasKey, value)),
        ("BlobEndpoint", value) => Some((Key::Endpoint, value)),
        _ => None,
    })
}
