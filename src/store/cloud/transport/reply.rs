//! Looks at each reply before `object_store` does.

use bytes::Bytes;
use http::{Method, Response, request, response::Parts};
use http_body_util::BodyExt;
use object_store::client::{HttpError, HttpResponse, HttpResponseBody};

use url::Url;

use super::{Progress, broken, give_up, try_again};
use crate::{
    Error, ErrorKind,
    store::refusal::{Refusal, element},
};

/// Far more than the longest page of a listing.
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// What the body of a successful reply holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expected {
    Object,
    Listing,
    Deletions,
    OtherDocument,
}

impl Expected {
    pub(super) fn of(url: &Url, request: &request::Parts) -> Self {
        let asks =
            |is: fn(&str, &str) -> bool| url.query_pairs().any(|(name, value)| is(&name, &value));
        if asks(|name, value| name == "list-type" || (name, value) == ("comp", "list")) {
            Self::Listing
        } else if asks(|name, _| name == "delete") {
            Self::Deletions
        } else if request.method == Method::POST
            || request.headers.contains_key("x-amz-copy-source")
        {
            Self::OtherDocument
        } else {
            Self::Object
        }
    }
}

/// Passes on success and the answers about a key, and turns every other reply into our error.
///
/// A document, as opposed to an object, is read here: it can break off, or turn out to be an error under a 200.
pub(super) async fn check(
    reply: Response<reqwest::Body>,
    expected: Expected,
) -> Result<HttpResponse, HttpError> {
    let (head, body) = reply.into_parts();
    if header(&head, "x-ms-copy-status") == Some("pending") {
        // Success would let a rename delete the source of an unfinished copy.
        let message = "the store has started the copy, and not finished it";
        return Err(give_up(Error::new(ErrorKind::OutcomeUnknown, message)));
    }
    let succeeded = head.status.is_success();
    if succeeded && expected == Expected::Object {
        Progress::current().advance();
        let body = body.map_err(broken).map_frame(|frame| {
            Progress::current().advance();
            frame
        });
        return Ok(Response::from_parts(head, HttpResponseBody::new(body)));
    }

    let document = read_document(body, succeeded).await?;
    if succeeded && !is_error_document(&document) {
        if expected == Expected::Listing {
            check_listing(&document)?;
        }
        Progress::current().advance();
        return Ok(Response::from_parts(head, hide_error_words(document).into()));
    }
    let mut refusal = Refusal::parse(head.status.as_u16(), &document);
    // A reply to HEAD has no document.
    refusal.code =
        (refusal.code).or(header(&head, "x-minio-error-code")).or(header(&head, "x-ms-error-code"));
    refusal.region = header(&head, "x-amz-bucket-region").or(refusal.region);
    let names_one_key = !matches!(expected, Expected::Listing | Expected::Deletions);
    if matches!(refusal.status, 304 | 404 | 409 | 412)
        && names_one_key
        && !refusal.is_about_more_than_the_key()
    {
        return Ok(Response::from_parts(head, Bytes::new().into()));
    }
    let error = refusal.to_error();
    let helps_now = error.is_retryable() && !refusal.is_about_more_than_the_key();
    Err(if helps_now { try_again(error) } else { give_up(error) })
}

fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

async fn read_document(mut body: reqwest::Body, succeeded: bool) -> Result<String, HttpError> {
    let mut document = Vec::new();
    while let Some(frame) = body.frame().await {
        let piece = frame.map_err(broken)?.into_data().unwrap_or_default();
        // S3 sends blanks while it works on a long copy or completion.
        if succeeded && piece.trim_ascii().is_empty() {
            Progress::current().advance();
        }
        document.extend_from_slice(&piece);
        if document.len() > MAX_DOCUMENT_BYTES {
            return Err(give_up(Error::new(ErrorKind::Other, "the store's reply has no end")));
        }
    }
    Ok(String::from_utf8_lossy(&document).into_owned())
}

fn root_element(xml: &str) -> Option<&str> {
    let tag = xml.split('<').skip(1).find(|tag| !tag.starts_with('?'))?;
    tag.split(|c: char| c.is_whitespace() || matches!(c, '>' | '/')).next()
}

fn is_error_document(xml: &str) -> bool {
    root_element(xml) == Some("Error")
}

/// `object_store` takes any other document for an empty listing, and a page with no token for the last.
fn check_listing(xml: &str) -> Result<(), HttpError> {
    let is_listing = |root: &str| root.starts_with("ListBucket") || root == "EnumerationResults";
    if !root_element(xml).is_some_and(is_listing) {
        let message = "the reply to a listing is not a listing: check the endpoint, and any proxy";
        return Err(give_up(Error::new(ErrorKind::Unavailable, message)));
    }
    if element(xml, "IsTruncated") == Some("true")
        && element(xml, "NextContinuationToken").is_none()
    {
        let message = "the store cut a listing short, and gave no token for the rest";
        return Err(give_up(Error::new(ErrorKind::Unavailable, message)));
    }
    Ok(())
}

/// `object_store` takes these words for a failure wherever they stand, even in the name of a key.
fn hide_error_words(xml: String) -> String {
    if !xml.contains("SlowDown") && !xml.contains("InternalError") {
        return xml;
    }
    let hide = |element: &str| match element.starts_with("Code>") {
        true => element.to_owned(),
        false => element
            .replace("SlowDown", "&#83;lowDown")
            .replace("InternalError", "&#73;nternalError"),
    };
    xml.split_inclusive('<').map(hide).collect()
}
