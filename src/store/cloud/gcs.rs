//! The client for `gs://`.

use object_store::{
    ClientConfigKey,
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key},
};

use super::{is_http, misconfigured, transport::Connector};
use crate::{
    Result,
    store::{BucketSettings, Client, client::Extras},
};

pub(in crate::store) fn connect(bucket: BucketSettings<'_>) -> Result<Client> {
    let mut builder = (bucket.env.settings("GOOGLE_"))
        .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| {
            builder.with_config(key, value)
        })
        .with_bucket_name(bucket.name)
        .with_retry(bucket.retry())
        .with_http_connector(Connector::default());
    let endpoint = bucket.endpoint_or(builder.get_config_value(&Key::BaseUrl))?;
    if let Some(endpoint) = &endpoint {
        builder = builder.with_base_url(endpoint);
    }
    if is_http(endpoint.as_deref()) {
        builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), "true");
    }
    let service = format!("gs:{}", endpoint.unwrap_or_default());
    Ok(bucket.client(builder.build().map_err(misconfigured)?, &service, Extras::None))
}
