//! The HTTP client beneath `object_store`.
//!
//! Its stock client cannot tell a slow upload from a stalled one, and drops the headers that explain a failure.

mod reply;
mod upload;

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use object_store::{
    ClientConfigKey, ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    },
};
use reqwest::{Certificate, NoProxy, Proxy, redirect};
use url::Url;

use super::progress::Progress;
use crate::{
    Error, ErrorKind, Result,
    store::{endpoint::is_loopback, error::causes, parse_bool, refusal::one_line},
};

/// Shorter than S3's own 20 seconds, so that a request seldom meets a connection that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub(super) struct Connector {
    /// A file of certificates to trust beside the system's.
    pub ca_bundle: Option<String>,
    /// Set once the server has named itself so.
    pub is_seaweedfs: Arc<AtomicBool>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport {
            options: options.clone(),
            connector: self.clone(),
            clients: Default::default(),
            has_connected: AtomicBool::new(false),
        }))
    }
}

struct Transport {
    options: ClientOptions,
    connector: Connector,
    /// By whether they use TLS and stay on this machine. Made on demand, as loading certificates is slow.
    clients: [[OnceLock<Result<reqwest::Client>>; 2]; 2],
    has_connected: AtomicBool,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|cause| give_up(invalid(&cause)))?;
        let client = self.client_for(&url).map_err(give_up)?;
        let expected = reply::Expected::of(&url, &head);

        let mut request = reqwest::Request::new(head.method, url.clone());
        *request.headers_mut() = head.headers;
        *request.body_mut() = Some(upload::watched(body));
        let reply = client.execute(request).await.map_err(|cause| self.no_reply(&url, cause))?;
        self.has_connected.store(true, Ordering::Relaxed);
        if reply
            .headers()
            .get("server")
            .is_some_and(|name| name.as_bytes().starts_with(b"SeaweedFS"))
        {
            self.connector.is_seaweedfs.store(true, Ordering::Relaxed);
        }
        reply::check(reply.into(), expected).await
    }
}

impl Transport {
    fn client_for(&self, url: &Url) -> Result<&reqwest::Client> {
        let (tls, loopback) = (url.scheme() == "https", is_loopback(url));
        let slot = &self.clients[usize::from(tls)][usize::from(loopback)];
        slot.get_or_init(|| self.build(tls, loopback)).as_ref().map_err(Error::clone)
    }

    fn build(&self, tls: bool, loopback: bool) -> Result<reqwest::Client> {
        let setting = |key| self.options.get_config_value(&key);
        let is_on = |key| setting(key).and_then(|text| parse_bool(&text)) == Some(true);
        if !tls && !is_on(ClientConfigKey::AllowHttp) {
            let message = "plain HTTP is not allowed: use https, or give `endpoint` in the URL";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("prefixfs/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIMEOUT)
            // Another crate's features could turn these on, and the stored bytes must arrive as they are.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .danger_accept_invalid_certs(is_on(ClientConfigKey::AllowInvalidCertificates));
        if let Some(Ok(limit)) =
            setting(ClientConfigKey::ConnectTimeout).map(|text| humantime::parse_duration(&text))
        {
            builder = builder.connect_timeout(limit);
        }
        builder = match tls {
            true => builder.tls_certs_merge(self.extra_certificates()?),
            false => builder.tls_certs_only([]),
        };
        if loopback {
            builder = builder.no_proxy();
        } else if let Some(proxy) = setting(ClientConfigKey::ProxyUrl) {
            let excluded = setting(ClientConfigKey::ProxyExcludes);
            let proxy = Proxy::all(proxy).map_err(|cause| invalid(&cause.without_url()))?;
            builder =
                builder.proxy(proxy.no_proxy(excluded.as_deref().and_then(NoProxy::from_string)));
        }
        builder.build().map_err(|cause| invalid(&cause))
    }

    fn extra_certificates(&self) -> Result<Vec<Certificate>> {
        let Some(path) = &self.connector.ca_bundle else { return Ok(Vec::new()) };
        let pem = std::fs::read(path).map_err(|cause| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("cannot read the CA bundle {path}: {cause}"),
            )
        })?;
        Certificate::from_pem_bundle(&pem).map_err(|cause| invalid(&cause))
    }

    fn no_reply(&self, url: &Url, cause: reqwest::Error) -> HttpError {
        let server = url.origin().ascii_serialization();
        if !cause.is_connect() {
            return broken(cause);
        }
        let cause = root_cause(&cause.without_url());
        if matches!(url.host_str(), Some("169.254.169.254" | "metadata.google.internal")) {
            let message = format!("no credentials are set, and {server} offers none: {cause}");
            return give_up(Error::new(ErrorKind::PermissionDenied, message));
        }
        let message = format!("cannot connect to {server}: {cause}; check the endpoint");
        let error = Error::new(ErrorKind::Unavailable, message);
        // A server that has answered before may be restarting. One that never has is likelier a wrong address.
        match self.has_connected.load(Ordering::Relaxed) {
            true => try_again(error),
            false => give_up(error.with_retryable(!cause.contains("certificate"))),
        }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// `object_store` sends any request again after an error of this kind, even a conditional write that may have landed.
/// It does so after a 5xx too, so the backends already expect to meet their own first try.
fn try_again(error: Error) -> HttpError {
    Progress::current().note_failure(&error);
    HttpError::new(HttpErrorKind::Request, error)
}

fn give_up(error: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

fn broken(cause: reqwest::Error) -> HttpError {
    let message = format!("the connection broke: {}", root_cause(&cause.without_url()));
    try_again(Error::new(ErrorKind::Unavailable, message))
}

fn invalid(cause: &(dyn std::error::Error + 'static)) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("cannot set up HTTP: {}", root_cause(cause)))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    one_line(&causes(error).last().unwrap_or(error).to_string())
}
